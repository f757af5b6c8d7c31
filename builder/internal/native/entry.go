package native

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/gofrs/flock"
)

// An entry is the cache's folder for one tree, recipe and toolchain. Which outside headers those use is known only
// after a compile, so the folder holds a list of them, and each output is named for their content. An output never
// changes, and so Go's build cache and the loader, which go by its path, cannot be misled.
type entry struct {
	dir  string
	form Form
}

const (
	inputList   = "inputs"
	entryLock   = "lock"
	stagePrefix = "partial-"
)

// A producer compiles in a staging folder. It returns its output, and the files elsewhere that it read.
type producer func(stage string) (output string, inputs []string, err error)

var unsafeInName = regexp.MustCompile(`[^\w-]`)

// label makes a name fit for a file.
func label(name string) string {
	name = unsafeInName.ReplaceAllString(name, "_")
	return name[:min(len(name), 64)]
}

// obtain returns the output. Of many callers at once, one produces it and the others wait.
func (e entry) obtain(ctx context.Context, produce producer) (string, error) {
	if err := os.MkdirAll(e.dir, 0o700); err != nil {
		return "", err
	}
	if err := checkPrivate(e.dir); err != nil {
		return "", err
	}
	if path := e.lookup(); path != "" {
		return path, checkPrivate(path)
	}
	// The kernel drops the lock with its holder, so the file that stays behind blocks nobody.
	lock := flock.New(filepath.Join(e.dir, entryLock))
	if _, err := lock.TryLockContext(ctx, lockInterval); err != nil {
		return "", fmt.Errorf("wait for another build in %s: %w", e.dir, err)
	}
	defer func() { _ = lock.Unlock() }()
	if path := e.lookup(); path != "" {
		return path, checkPrivate(path)
	}
	defer e.sweep()
	return e.fill(produce)
}

func (e entry) output(inputs []string) (string, error) {
	sum, err := digest(inputs)
	return filepath.Join(e.dir, sum+string(e.form)), err
}

// lookup returns the output that is up to date, or "". Its date becomes that of its last use.
func (e entry) lookup() string {
	list, err := os.ReadFile(filepath.Join(e.dir, inputList))
	if err != nil {
		return ""
	}
	path, err := e.output(strings.FieldsFunc(string(list), func(r rune) bool { return r == '\n' }))
	if err != nil || !isFile(path) {
		return ""
	}
	_ = os.Chtimes(path, time.Time{}, time.Now()) // a read-only cache evicts nothing
	return path
}

func (e entry) fill(produce producer) (string, error) {
	// A fresh name each time, as the compiler of a killed build may still be writing to its own.
	stage, err := os.MkdirTemp(e.dir, stagePrefix)
	if err != nil {
		return "", err
	}
	began, err := os.Stat(stage) // by the clock that stamps files, which lags time.Now
	if err != nil {
		return "", err
	}
	draft, inputs, err := produce(stage)
	if err != nil {
		return "", err
	}
	path, err := e.output(inputs)
	if err != nil {
		return "", err
	}
	if edited := editedSince(began.ModTime(), inputs); edited != "" {
		return "", fmt.Errorf("%s changed during the compile: build again", edited)
	}
	list := filepath.Join(stage, inputList)
	if err := os.WriteFile(list, []byte(strings.Join(inputs, "\n")), 0o600); err != nil {
		return "", err
	}
	if err := publish(draft, path); err != nil {
		return "", err
	}
	return path, publish(list, filepath.Join(e.dir, inputList))
}

// publish gives a file its final name once it is on the disk, so that not even a power cut leaves half of it.
func publish(draft, path string) error {
	f, err := os.Open(draft)
	if err != nil {
		return err
	}
	if err := errors.Join(f.Chmod(0o600), f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// sweep removes staging folders, those of killed builds too.
func (e entry) sweep() {
	names, _ := os.ReadDir(e.dir)
	for _, name := range names {
		if strings.HasPrefix(name.Name(), stagePrefix) {
			_ = os.RemoveAll(filepath.Join(e.dir, name.Name())) // it only takes up room
		}
	}
}

var archivePath = regexp.MustCompile(`-[0-9a-f]{32}/[0-9a-f]{32}\.a$`)

// IsArchive reports whether a linker flag is the path of an archive in a cache.
func IsArchive(flag string) bool { return archivePath.MatchString(flag) }
