//go:build linux

package commit

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
)

var check = testkit.Check

func hasFiles(t *testing.T, dir string, n int) {
	t.Helper()
	if listing, err := os.ReadDir(dir); len(listing) != n {
		t.Fatalf("the folder has %v (%v), want %d files", listing, err, n)
	}
}

func TestKeepsTheMode(t *testing.T) {
	for _, mode := range []fs.FileMode{0o600, 0o444, 0o777} {
		name := testkit.File(t, nil)
		check(t, os.Chmod(name, mode))
		d, err := FS{}.Begin(name)
		check(t, err)
		draft, err := d.File.Stat()
		check(t, err)
		check(t, d.Commit())
		info, err := os.Stat(name)
		if check(t, err); info.Mode() != mode || draft.Mode()&0o077&^mode != 0 {
			t.Errorf("%v became %v, through a draft of %v", mode, info.Mode(), draft.Mode())
		}
	}
}

func TestKeepsTheOwner(t *testing.T) {
	name := testkit.File(t, nil)
	if err := os.Chown(name, 1234, 4321); err != nil {
		testkit.Lacks(t, testkit.Root, "%v", err)
	}
	check(t, FS{}.WriteFile(name, nil))
	var stat syscall.Stat_t
	if check(t, syscall.Stat(name, &stat)); stat.Uid != 1234 || stat.Gid != 4321 {
		t.Errorf("the owner is %d:%d", stat.Uid, stat.Gid)
	}
}

func TestRemovesDeadDraftsAndNoLiveOne(t *testing.T) {
	dir := t.TempDir()
	name := filepath.Join(dir, strings.Repeat("é", 127)) // the draft's name has to be cut
	var drafts [4]*Draft
	for i := range drafts {
		var err error
		drafts[i], err = FS{}.Begin(name)
		check(t, err)
	}
	check(t, drafts[0].Abort())
	check(t, drafts[1].File.Close()) // as a kill does
	check(t, drafts[3].File.Close())
	check(t, FS{}.WriteFile(name, []byte("new")))
	hasFiles(t, dir, 2)
	check(t, drafts[2].Commit())
	hasFiles(t, dir, 1)
}

func TestADraftThatWasReplacedIsNotPublished(t *testing.T) {
	name := testkit.File(t, []byte("old"))
	d, err := FS{}.Begin(name)
	check(t, err)
	check(t, os.Rename(testkit.File(t, []byte("other")), d.temp))
	testkit.Fails(t, d.Commit(), fs.ErrNotExist, "someone else")
	testkit.FileHolds(t, name, []byte("old"))
	testkit.FileHolds(t, d.temp, []byte("other"))
}

func TestRefusesWhatIsNoFile(t *testing.T) {
	dir := t.TempDir()
	check(t, syscall.Mkfifo(dir+"/fifo", 0o600))
	for name, want := range map[string]error{
		"": fs.ErrInvalid, dir + "/": fs.ErrInvalid, dir + "/fifo": fs.ErrInvalid, dir: syscall.EISDIR, dir + "/no/file": fs.ErrNotExist,
	} {
		testkit.Fails(t, FS{}.WriteFile(name, nil), want)
	}
	hasFiles(t, dir, 1)
}
