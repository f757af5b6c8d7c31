package commit

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/internal/core/mount"
)

// AbandonedAfter is how long a file must lie unwritten before its writer counts as dead, where no lock can tell.
const AbandonedAfter = time.Hour

// Abandoned reports whether a file has lain so long.
func Abandoned(info fs.FileInfo) bool { return time.Since(info.ModTime()) > AbandonedAfter }

// locksReachAll reports whether every writer would see a lock on f. On a mount with a server that depends on its
// options, and NFS keeps a folder's lock on one machine whatever they are.
func locksReachAll(f *os.File) bool { return mount.Of(int(f.Fd())) == mount.Local }

func openToLock(name string) (*os.File, error) {
	f, err := os.OpenFile(name, os.O_RDWR, 0) // NFS locks only what is open for writing
	if errors.Is(err, fs.ErrPermission) {
		return os.Open(name) // it has been given the mode of a read-only file
	}
	return f, err
}

// Hold shows that this process is alive, until the result is closed. Many processes can hold one file.
func Hold(name string) (*os.File, error) {
	f, err := os.Open(name)
	if err == nil {
		_ = lockShared(f) // without locks, Held is never sure
	}
	return f, err
}

// Held reports whether a process is known to hold the file, and whether any that did would be known.
func Held(name string) (held, sure bool) {
	f, err := openToLock(name)
	if err != nil {
		return false, false
	}
	defer func() { _ = f.Close() }() // nothing was written
	err = lock(f)
	return errors.Is(err, errLocked), err == nil && locksReachAll(f)
}

// DraftName returns the name of the first draft of a file.
func DraftName(base string) string { return "." + base + tempMark + "0" }

// DraftOf returns the name of the file that base is a draft of, or "". A name of over 200 bytes comes back cut.
func DraftOf(base string) string {
	if of, ok := strings.CutSuffix(strings.TrimRight(base, "0123456789"), tempMark); ok && strings.HasPrefix(of, ".") {
		return of[1:]
	}
	return ""
}

// removeDead removes a draft if its writer is known to be gone. Failing to is no harm. It reports
// whether anything had that name.
func removeDead(temp string) (found bool) {
	info, err := os.Lstat(temp)
	if err != nil || !info.Mode().IsRegular() {
		return err == nil
	}
	f, err := openToLock(temp)
	if err != nil {
		return true
	}
	err = lock(f)
	dead := err == nil && locksReachAll(f) || !errors.Is(err, errLocked) && Abandoned(info)
	if dead && isAt(f, temp) {
		_ = os.Remove(temp)
	}
	_ = f.Close()
	return true
}

// A folder with more names than this is searched only so often that it takes a hundredth of the time.
const largeFolderNames = 1000

type pause struct {
	dir   string
	until time.Time
}

var largeFolder atomic.Pointer[pause]

// RemoveAllDead is removeDead for the drafts of any name in a folder.
func RemoveAllDead(dir string) {
	began := time.Now()
	if p := largeFolder.Load(); p != nil && p.dir == dir && began.Before(p.until) {
		return
	}
	f, err := os.Open(dir)
	if err != nil {
		return
	}
	defer func() { _ = f.Close() }() // it was only read
	var count int
	for err == nil {
		var names []string
		names, err = f.Readdirnames(largeFolderNames)
		count += len(names)
		for _, base := range names {
			if DraftOf(base) != "" {
				removeDead(dir + string(filepath.Separator) + base)
			}
		}
	}
	if count > largeFolderNames {
		largeFolder.Store(&pause{dir, time.Now().Add(100 * time.Since(began))})
	}
}
