// Package commit replaces a file so that, after a kill or a power cut at any point, its name leads to
// the whole old content or the whole new one.
package commit

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

const (
	tempMark = ".penstock-tmp"
	// maxWriters bounds the drafts of one file that can exist at once.
	maxWriters = 1000
	// maxGap unused numbers in a row end the search for dead writers' drafts.
	maxGap = 16
)

// An FS changes folders. The zero value is ready to use.
type FS struct {
	// Before, if set, is called before each change with its kind and the path, and can fail it.
	Before func(step, path string) error
}

func (c FS) step(step, path string) error {
	if c.Before == nil {
		return nil
	}
	return c.Before(step, path)
}

// A Draft is the next content of a file, under a hidden name beside it.
type Draft struct {
	File *os.File // holds a lock, by which others can tell a live draft from a dead writer's
	// IfAbsent has Commit fail with fs.ErrExist if the name is taken. Volatile has it leave out the syncs.
	IfAbsent, Volatile bool

	fs         FS
	name, temp string
	like       string
}

// Begin starts an empty draft of name, with the permissions of the file that is there. It removes
// the drafts that killed processes left, so that those do not pile up.
func (c FS) Begin(name string) (*Draft, error) { return c.BeginLike(name, "") }

// BeginLike is Begin for a draft that supersedes the file like, whose permissions it gets if there is no file of its name.
func (c FS) BeginLike(name, like string) (*Draft, error) {
	if name == "" || os.IsPathSeparator(name[len(name)-1]) {
		return nil, fmt.Errorf("not the name of a file: %w", fs.ErrInvalid)
	}
	name, err := Absolute(name) // the working directory may change before Commit
	if err != nil {
		return nil, err
	}
	old, err := os.Stat(name)
	switch {
	case err == nil && old.IsDir():
		return nil, syscall.EISDIR
	case err == nil && !old.Mode().IsRegular():
		return nil, fmt.Errorf("not a regular file (%s): %w", old.Mode(), fs.ErrInvalid)
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, err
	}
	dir, base := filepath.Split(name)
	base = strings.ToValidUTF8(base[:min(len(base), 200)], "")
	temp := func(i int) string { return fmt.Sprintf("%s.%s%s%d", dir, base, tempMark, i) }
	// Listing the folder would find them all, but a folder can have millions of files.
	for i, gap := 0, 0; gap < maxGap; i++ {
		if gap++; removeDead(temp(i)) {
			gap = 0
		}
	}
	for i := range maxWriters {
		d := &Draft{fs: c, name: name, temp: temp(i), like: like}
		if err := d.create(); err == nil {
			return d, nil
		} else if !errors.Is(err, fs.ErrExist) {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%d other drafts of it exist: %w", maxWriters, syscall.EBUSY)
}

// Absolute is filepath.Abs without the cleaning, which is wrong where ".." follows a symbolic link.
func Absolute(name string) (string, error) {
	if filepath.IsAbs(name) {
		return name, nil
	}
	wd, err := os.Getwd()
	return wd + string(filepath.Separator) + name, err
}

// superseded returns the file whose permissions the draft is to have, or nil.
func (d *Draft) superseded() (name string, old fs.FileInfo) {
	for _, name := range []string{d.name, d.like} {
		if old, err := os.Stat(name); err == nil {
			return name, old
		}
	}
	return "", nil
}

// inherit gives the draft the owner, access list and mode of what it supersedes, and more bits in the mode.
func (d *Draft) inherit(more fs.FileMode) {
	if name, old := d.superseded(); old != nil {
		keepOwner(d.File, old)
		keepACL(d.File, name)
		_ = d.File.Chmod(old.Mode().Perm() | more) // not every file system has modes
	}
}

func (d *Draft) create() (err error) {
	const private = 0o600 // the owner has to be able to reopen it for direct I/O
	perm := fs.FileMode(0o666)
	if _, old := d.superseded(); old != nil {
		perm = private
	}
	if err := d.fs.step("create", d.temp); err != nil {
		return err
	}
	if d.File, err = os.OpenFile(d.temp, os.O_RDWR|os.O_CREATE|os.O_EXCL, perm); err != nil {
		return err
	}
	// Between the open and the lock, someone may have taken it for a dead writer's.
	if errors.Is(lock(d.File), errLocked) || !isAt(d.File, d.temp) {
		return errors.Join(fs.ErrExist, d.File.Close())
	}
	if perm == private {
		d.inherit(private)
	}
	return nil
}

func isAt(f *os.File, name string) bool {
	ours, err1 := f.Stat()
	there, err2 := os.Lstat(name)
	return err1 == nil && err2 == nil && os.SameFile(ours, there)
}

// Commit syncs the draft, gives it its name and syncs the folder. A symbolic link of that name is
// replaced, not followed. If only the last step fails, the new content is there but may not be durable.
func (d *Draft) Commit() error {
	if err := d.publish(); err != nil {
		return errors.Join(err, d.Abort())
	}
	if d.Volatile {
		return d.File.Close()
	}
	return errors.Join(d.File.Close(), d.fs.SyncDir(dirOf(d.name)))
}

func dirOf(name string) string {
	dir, _ := filepath.Split(name)
	return dir
}

func (d *Draft) publish() error {
	d.inherit(0)
	if !d.Volatile {
		if err := d.fs.step("sync", d.temp); err != nil {
			return err
		}
		if err := d.File.Sync(); err != nil {
			return err
		}
	}
	if !isAt(d.File, d.temp) {
		return fmt.Errorf("the draft %s was removed or replaced by someone else: %w", d.temp, fs.ErrNotExist)
	}
	if err := d.fs.step("rename", d.name); err != nil {
		return err
	}
	if d.IfAbsent {
		// A hard link fails if the name is taken. Where there are no links, looking first has to do.
		if os.Link(d.temp, d.name) == nil {
			_ = os.Remove(d.temp) // or else it goes as a dead draft
			return nil
		} else if _, err := os.Lstat(d.name); err == nil {
			return &fs.PathError{Op: "create", Path: d.name, Err: fs.ErrExist}
		}
	}
	return os.Rename(d.temp, d.name)
}

// Abort removes the draft.
func (d *Draft) Abort() (err error) {
	if isAt(d.File, d.temp) {
		err = os.Remove(d.temp)
	}
	return errors.Join(err, d.File.Close())
}

// Remove deletes a file or an empty folder, if it is there.
func (c FS) Remove(name string) error {
	if _, err := os.Lstat(name); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := c.step("remove", name); err != nil {
		return err
	}
	return os.Remove(name)
}

// WriteFile replaces a small file.
func (c FS) WriteFile(name string, data []byte) error {
	d, err := c.Begin(name)
	if err != nil {
		return err
	}
	if _, err := d.File.Write(data); err != nil {
		return errors.Join(err, d.Abort())
	}
	return d.Commit()
}

// Touch makes name an empty file, and has the file system set its time by its own clock. It needs no free block.
func (c FS) Touch(name string) error {
	if err := c.step("create", name); err != nil {
		return err
	}
	return touch(name)
}
