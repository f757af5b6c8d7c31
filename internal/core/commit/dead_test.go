//go:build linux

package commit

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/penstock-go/penstock/internal/testkit/fusemount"
)

func TestRemovesDeadDraftsOfAnyName(t *testing.T) {
	dir := t.TempDir()
	dead, err := FS{}.Begin(filepath.Join(dir, "a"))
	check(t, err)
	check(t, dead.File.Close())
	live, err := FS{}.Begin(filepath.Join(dir, "b"))
	check(t, err)
	FS{}.RemoveAllDead(dir)
	check(t, live.Commit())
	hasFiles(t, dir, 1)
}

// Another machine's lock would not show here, so its draft looks just like this one.
func TestAFreeLockProvesNothingOnAServer(t *testing.T) {
	m := fusemount.New(t, fusemount.Options{})
	theirs := m.File(".a"+tempMark+"0", nil)
	unlock, exclusive, err := LockDir(t.Context(), m.Dir)
	check(t, err)
	check(t, unlock())
	if _, sure := Held(theirs); exclusive || sure {
		t.Errorf("the folder's lock is exclusive: %v; a free file is surely free: %v", exclusive, sure)
	}
	FS{}.RemoveAllDead(m.Dir)
	hasFiles(t, m.Dir, 1)
	long := time.Now().Add(-AbandonedAfter - time.Minute)
	check(t, os.Chtimes(theirs, long, long))
	FS{}.RemoveAllDead(m.Dir)
	hasFiles(t, m.Dir, 0)
}
