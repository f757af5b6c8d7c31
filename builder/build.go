package builder

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"
	"github.com/penstock-go/penstock/internal/base/nilctx"
)

// A Target is a program to build.
type Target struct {
	Dir     string   // where to run the go command; empty means the working directory
	Package string   // the main package, such as "./cmd/tool"
	Output  string   // the file to write; if relative, to the working directory
	Flags   []string // further flags for go build, but not -tags or -ldflags
	LDFlags []string // further flags for Go's linker
}

// Build compiles the target with the selected ops. The output is always the old program or the whole new one. Builds
// of one output take turns, so that all but the first find the work done. An error holds the compiler's words.
func (p *Plan) Build(ctx context.Context, t Target) error {
	if ctx == nil {
		return fmt.Errorf("build %s: %w", t.Output, nilctx.Err)
	}
	if err := p.Err(); err != nil {
		return err
	}
	if t.Output == "" {
		return fmt.Errorf("build %s: the target names no output", t.Package)
	}
	if err := p.build(ctx, t); err != nil {
		return fmt.Errorf("build %s: %w", t.Output, err)
	}
	return nil
}

func (p *Plan) build(ctx context.Context, t Target) error {
	output, err := filepath.Abs(t.Output)
	if err != nil {
		return err
	}
	dir, name := filepath.Split(output)
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// The kernel drops the lock with its holder, so the file that stays behind blocks nobody.
	lock := flock.New(filepath.Join(dir, "."+name+".lock"), flock.SetPermissions(0o644))
	if _, err := lock.TryLockContext(ctx, 50*time.Millisecond); err != nil {
		return err
	}
	defer func() { _ = lock.Unlock() }()

	// A fresh name each time, as the go command of a killed build may still be writing to its own.
	prefix := "." + name + ".partial-"
	sweep(dir, prefix)
	stage, err := os.MkdirTemp(dir, prefix)
	if err != nil {
		return err
	}
	defer sweep(dir, prefix)
	draft := filepath.Join(stage, name)
	// Go skips the link if it finds its output up to date, and otherwise unlinks it before writing.
	_ = os.Link(output, draft)

	cmd := p.Command(ctx, "build")
	cmd.Args = slices.Concat([]string{"go", "build"}, p.Flags(t.LDFlags...), t.Flags, []string{"-o", draft, t.Package})
	cmd.Dir = t.Dir
	if words, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", join(cmd.Args), err, strings.TrimSpace(string(words)))
	}
	return os.Rename(draft, output)
}

// sweep removes staging folders. One that resists is tried again by the next build.
func sweep(dir, prefix string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			_ = os.RemoveAll(filepath.Join(dir, entry.Name()))
		}
	}
}
