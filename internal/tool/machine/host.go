// Package machine gathers the facts of the report from /proc, /sys and /etc. It starts no program and opens no driver.
//
// Containers and virtual machines hide much. What cannot be seen is nil or empty, and never a guess.
package machine

import (
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/penstock-go/penstock/internal/core/sysinfo"
)

// A Host is a machine as its files and environment show it. The zero value is this machine.
type Host struct{ sysinfo.Host }

// text returns the start of a file, trimmed, or nothing. All of /proc/cpuinfo is slow to read on a large machine.
func (h Host) text(name string) string {
	f, err := os.Open(h.Path(name))
	if err != nil {
		return ""
	}
	defer func() { _ = f.Close() }()
	text, _ := io.ReadAll(io.LimitReader(f, 8<<10))
	return strings.TrimSpace(string(text))
}

func (h Host) number(name string) *int64 { return parseNumber(h.text(name)) }

func parseNumber(text string) *int64 {
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return &n
	}
	return nil
}

// field returns what follows the prefix on the first line that has it.
func field(text, prefix string) string {
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, prefix); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

// list gives the full names of the entries of dir that match the pattern.
func (h Host) list(dir, pattern string) []string {
	names, _ := fs.Glob(os.DirFS(h.Path(dir)), pattern) // our patterns are well formed
	for i, name := range names {
		names[i] = dir + "/" + name
	}
	return names
}

// resolve follows links, and returns a name on the host, or nothing.
func (h Host) resolve(name string) string {
	target, err := filepath.EvalSymlinks(h.Path(name))
	if err != nil {
		return ""
	}
	if root, err := filepath.EvalSymlinks(h.Root); h.Root != "" && err == nil {
		return filepath.Join("/", strings.TrimPrefix(target, root))
	}
	return target
}
