package native

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"
)

// keptAfterUse protects an output whose path a caller holds and has yet to link or load.
const keptAfterUse = time.Hour

// An Output is an archive or a shared library in the cache.
type Output struct {
	Op       string
	Path     string
	Bytes    int64
	LastUsed time.Time
}

var (
	entryName  = regexp.MustCompile(`^([\w-]*)-[0-9a-f]{32}$`)
	outputName = regexp.MustCompile(`^[0-9a-f]{32}\.(a|so)$`)
)

// entries passes over whatever else the folder holds, since the user may have named one that is not ours alone.
func (c Cache) entries() ([]entry, error) {
	names, err := os.ReadDir(c.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	var entries []entry
	for _, name := range names {
		if name.IsDir() && entryName.MatchString(name.Name()) && isFile(filepath.Join(c.Dir, name.Name(), entryLock)) {
			entries = append(entries, entry{dir: filepath.Join(c.Dir, name.Name())})
		}
	}
	return entries, err
}

func (e entry) outputs() []Output {
	op := entryName.FindStringSubmatch(filepath.Base(e.dir))[1]
	names, _ := os.ReadDir(e.dir) // another process may have evicted it
	var outputs []Output
	for _, name := range names {
		if info, err := name.Info(); err == nil && outputName.MatchString(name.Name()) {
			outputs = append(outputs, Output{op, filepath.Join(e.dir, name.Name()), info.Size(), info.ModTime()})
		}
	}
	return outputs
}

// Outputs lists what the cache holds, the last used first.
func (c Cache) Outputs() ([]Output, error) {
	entries, err := c.entries()
	var outputs []Output
	for _, e := range entries {
		outputs = append(outputs, e.outputs()...)
	}
	slices.SortFunc(outputs, func(a, b Output) int { return b.LastUsed.Compare(a.LastUsed) })
	return outputs, err
}

// trim removes the outputs that went unused for longest, until the rest fit the limit. While another build runs it does
// nothing, as that build trims in its turn. What resists is tried again after the next compile.
func (c Cache) trim() {
	lock := c.lock()
	if alone, _ := lock.TryLock(); !alone {
		return
	}
	defer func() { _ = lock.Unlock() }()
	outputs, _ := c.Outputs()
	var total int64
	for _, output := range outputs {
		total += output.Bytes
		if total > c.LimitBytes && time.Since(output.LastUsed) > keptAfterUse {
			_ = os.Remove(output.Path)
		}
	}
	entries, _ := c.entries()
	for _, e := range entries {
		e.sweep()
		if len(e.outputs()) == 0 { // evicted, or its compile failed
			_ = os.RemoveAll(e.dir)
		}
	}
}

// Clear waits for the builds that are running, and removes every entry.
func (c Cache) Clear(ctx context.Context) error {
	if !exists(c.Dir) {
		return nil
	}
	lock := c.lock()
	if _, err := lock.TryLockContext(ctx, lockInterval); err != nil {
		return fmt.Errorf("wait for the builds in %s: %w", c.Dir, err)
	}
	defer func() { _ = lock.Unlock() }()
	entries, err := c.entries()
	for _, e := range entries {
		err = errors.Join(err, os.RemoveAll(e.dir))
	}
	return err
}
