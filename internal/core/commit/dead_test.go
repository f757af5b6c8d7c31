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
	RemoveAllDead(dir)
	check(t, live.Commit())
	hasFiles(t, dir, 1)
}

// Another machine's lock would not show here, so its draft looks just like this one.
func TestAFreeLockProvesNothingOnAServer(t *testing.T) {
	m := fusemount.New(t, fusemount.Options{})
	theirs := m.File(".a"+tempMark+"0", nil)
	if _, sure := Held(theirs); sure {
		t.Error("a free file is surely free")
	}
	RemoveAllDead(m.Dir)
	hasFiles(t, m.Dir, 1)
	long := time.Now().Add(-AbandonedAfter - time.Minute)
	check(t, os.Chtimes(theirs, long, long))
	RemoveAllDead(m.Dir)
	hasFiles(t, m.Dir, 0)
}
