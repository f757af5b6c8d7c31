// Package probetest makes machines for the tests of probe, builder and the report. Only tests import it.
package probetest

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
)

// Tree makes a folder of executable files. An entry is "name", "name=content" or "name->link target".
func Tree(t *testing.T, entries ...string) string {
	t.Helper()
	root := t.TempDir()
	for _, entry := range entries {
		name, content, isFile := strings.Cut(entry, "=")
		target, isLink := "", false
		if !isFile {
			name, target, isLink = strings.Cut(entry, "->")
		}
		path := filepath.Join(root, name)
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if err == nil && isLink {
			err = os.Symlink(target, path)
		} else if err == nil {
			err = os.WriteFile(path, []byte(content), 0o700)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	return root
}

// Env returns an environment with the compiler and the go command, none of the caller's build settings, and settings.
func Env(t *testing.T, settings ...string) []string {
	t.Helper()
	if _, err := exec.LookPath("gcc"); err != nil {
		testkit.Lacks(t, testkit.CC, "%v", err)
	}
	var env []string
	for _, name := range []string{"PATH", "HOME", "TMPDIR", "GOROOT", "GOCACHE", "GOTOOLCHAIN", "XDG_CACHE_HOME"} {
		if value := os.Getenv(name); value != "" {
			env = append(env, name+"="+value)
		}
	}
	return append(env, settings...)
}

// Library compiles C source into a shared library at path.
func Library(t *testing.T, path, source string, args ...string) {
	t.Helper()
	cmd := exec.Command("gcc", append([]string{"-shared", "-fPIC", "-o", path, "-xc", "-"}, args...)...)
	cmd.Env, cmd.Stdin = Env(t), strings.NewReader(source)
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		t.Fatal(err)
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
}

// Prefix returns one of the real conda installs under PENSTOCK_TEST_PREFIXES.
func Prefix(t *testing.T, name string) string {
	t.Helper()
	dir := os.Getenv("PENSTOCK_TEST_PREFIXES")
	if _, err := os.Stat(filepath.Join(dir, name)); dir == "" || err != nil {
		testkit.Lacks(t, testkit.CuFile, "PENSTOCK_TEST_PREFIXES holds no %s", name)
	}
	return filepath.Join(dir, name)
}

// Read returns a file's content.
func Read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// EditedToolkit makes a toolkit of a real install's libcufile and copies of its headers, in one of which every right
// has become wrong.
func EditedToolkit(t *testing.T, prefix, header, right, wrong string) string {
	t.Helper()
	prefix = Prefix(t, prefix)
	entries := []string{"lib/libcufile.so.0->" + prefix + "/lib/libcufile.so.0"}
	for _, name := range []string{"cuda.h", "cufile.h"} {
		paths, _ := filepath.Glob(prefix + "/targets/*/include/" + name)
		if len(paths) == 0 {
			t.Fatalf("%s has no %s", prefix, name)
		}
		text := Read(t, paths[0])
		if name == header {
			if !strings.Contains(text, right) {
				t.Fatalf("%s has no %q", paths[0], right)
			}
			text = strings.ReplaceAll(text, right, wrong)
		}
		entries = append(entries, "include/"+name+"="+text)
	}
	return Tree(t, entries...)
}
