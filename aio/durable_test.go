//go:build linux

package aio_test

import (
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/testkit"
)

func TestSyncCoversTheNameOfANewFile(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	f, err := handle(t, aio.Config{}).Create("new")
	check(t, err)
	t.Chdir("/")
	replace(t, &system.Folders.Before, func(what, name string) error {
		if what != "sync" || name != dir+"/" {
			t.Errorf("%s %s, want a sync of %s", what, name, dir)
		}
		return syscall.EIO
	})
	testkit.Fails(t, f.Sync(), syscall.EIO)
	testkit.Fails(t, f.Sync(), syscall.EIO, "earlier")
}
