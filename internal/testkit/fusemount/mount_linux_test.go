package fusemount_test

import (
	"errors"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/fusemount"
)

func TestEachOptionTakesAwayOneOperation(t *testing.T) {
	for lacking, o := range map[string]fusemount.Options{
		"nothing": {}, "rename": {NoRename: true}, "truncate": {NoTruncate: true}, "mmap": {NoMmap: true}, "holes": {WriteInOrder: true},
	} {
		t.Run(lacking, func(t *testing.T) {
			m := fusemount.New(t, o)
			name := m.File("a", []byte("the old content"))
			testkit.Check(t, os.WriteFile(name, []byte("new"), 0o644))
			testkit.FileHolds(t, name, []byte("new"))
			if c := m.Counts(); c.Reads == 0 && o.NoMmap {
				t.Errorf("the read went round the server: %+v", c)
			}
			f, err := os.OpenFile(name, os.O_RDWR, 0)
			testkit.Check(t, err)
			view, mmap := unix.Mmap(int(f.Fd()), 0, 3, unix.PROT_READ, unix.MAP_SHARED)
			if mmap == nil {
				mmap = unix.Munmap(view)
			}
			_, holes := f.WriteAt([]byte("x"), 10)
			outcomes := map[string]error{"mmap": mmap, "holes": holes, "truncate": f.Truncate(1), "rename": os.Rename(name, name+"2")}
			for operation, err := range outcomes {
				if (err != nil) != (operation == lacking) {
					t.Errorf("%s: %v", operation, err)
				}
			}
			if err := unix.Fallocate(int(f.Fd()), 0, 0, 100); !errors.Is(err, errors.ErrUnsupported) {
				t.Errorf("fallocate: %v", err)
			}
			testkit.Check(t, f.Close())
		})
	}
}
