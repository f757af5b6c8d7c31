//go:build linux

package doctest

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
)

const root = "../../.."

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := os.ReadFile(name)
	testkit.Check(t, err)
	return string(text)
}

func TestReadmeProgram(t *testing.T) {
	block := regexp.MustCompile("(?s)```go\n(package main.*?)```").FindStringSubmatch(read(t, root+"/README.md"))
	if block == nil {
		t.Fatal("the README has no program")
	}
	source, program := filepath.Join(t.TempDir(), "main.go"), filepath.Join(t.TempDir(), "readme")
	testkit.Check(t, os.WriteFile(source, []byte(block[1]), 0o644))
	if out, err := exec.Command("go", "build", "-o", program, source).CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	cudadouble.Need(t)
	out, err := exec.Command(program, testkit.File(t, make([]byte, 12345))).CombinedOutput()
	if err != nil || !strings.Contains(string(out), "12345 bytes at device address 0x") {
		t.Errorf("%v\n%s", err, out)
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, err := filepath.Glob(root + "/docs/*.md")
	testkit.Check(t, err)
	link, notInAnchor := regexp.MustCompile(`\]\(([^)#: ]*)(?:#([^)]+))?\)`), regexp.MustCompile(`[^\w\- \n]`)
	for _, page := range append(pages, root+"/README.md") {
		for _, l := range link.FindAllStringSubmatch(read(t, page), -1) {
			target := page
			if l[1] != "" {
				target = filepath.Join(filepath.Dir(page), l[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
			} else if l[2] != "" {
				headings := strings.Join(regexp.MustCompile(`(?m)^#+ .*\n`).FindAllString(read(t, target), -1), "")
				anchors := strings.ReplaceAll(strings.ToLower(notInAnchor.ReplaceAllString(headings, "")), " ", "-")
				if !strings.Contains("\n"+anchors, "\n-"+l[2]+"\n") {
					t.Errorf("%s: %s has no heading #%s", page, target, l[2])
				}
			}
		}
	}
	for _, page := range pages {
		if name := "docs/" + filepath.Base(page); !strings.Contains(read(t, root+"/README.md"), "("+name+")") {
			t.Errorf("the README does not list %s", name)
		}
	}
}
