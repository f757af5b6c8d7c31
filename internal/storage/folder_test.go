//go:build linux

package storage_test

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/fusemount"
	"github.com/penstock-go/penstock/internal/testkit/storetest"
)

func folder(t *testing.T, dir string) storage.Store {
	s, err := storage.OpenStore(t.Context(), dir)
	testkit.Check(t, err)
	return s
}

func twoMachines(t *testing.T) (a, b storage.Store) {
	first := fusemount.New(t, fusemount.Options{CachesLikeNFS: true})
	return folder(t, first.Dir+"/new"), folder(t, first.Again().Dir+"/new")
}

func TestContractOnADisk(t *testing.T) {
	storetest.Contract(t, storetest.Subject{New: func(t *testing.T) (a, b storage.Store) {
		dir := filepath.Join(t.TempDir(), "new")
		return folder(t, dir), folder(t, dir)
	}})
}

func TestContractBetweenTwoNFSClients(t *testing.T) {
	storetest.Contract(t, storetest.Subject{New: twoMachines})
}

func TestContractThroughTheFaultyWrapper(t *testing.T) {
	storetest.Contract(t, storetest.Subject{New: func(t *testing.T) (a, b storage.Store) {
		dir := t.TempDir()
		return &storetest.Faulty{Store: folder(t, dir)}, &storetest.Faulty{Store: folder(t, dir)}
	}})
}

func TestARenewedLockOutlivesItsExpiry(t *testing.T) {
	a, b := twoMachines(t)
	const renewal = 200 * time.Millisecond
	held, err := a.TryLock(t.Context(), "x", renewal)
	testkit.Check(t, err)
	defer held.Unlock()
	time.Sleep(7 * renewal)
	if _, err := b.TryLock(t.Context(), "x", renewal); !storage.IsLocked(err) {
		t.Errorf("the second contender got %v", err)
	}
}

func TestAHolderLearnsThatItsLockHasExpired(t *testing.T) {
	m := fusemount.New(t, fusemount.Options{})
	held, err := folder(t, m.Dir).TryLock(t.Context(), "x", time.Minute)
	testkit.Check(t, err)
	defer held.Unlock()
	leases, _ := filepath.Glob(m.Backing + "/*")
	testkit.Check(t, os.Chtimes(leases[0], time.Time{}, time.Now().Add(-time.Hour)))
	next, err := folder(t, m.Dir).TryLock(t.Context(), "x", time.Minute)
	testkit.Check(t, err)
	defer next.Unlock()
	if held.Check(t.Context()) == nil {
		t.Error("two hold the lock")
	}
}

func TestAURLIsNoFolder(t *testing.T) {
	for _, address := range []string{"s3://bucket/run", "hf://owner/run", "GS://bucket/run", "file:///tmp/run"} {
		if _, err := storage.OpenStore(t.Context(), address); !errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%s: %v", address, err)
		}
	}
}
