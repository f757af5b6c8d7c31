//go:build linux

package aio_test

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/engine"
	"github.com/penstock-go/penstock/internal/testkit"
)

func bytesFromDisk(t *testing.T) int {
	var usage unix.Rusage
	check(t, unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return int(usage.Inblock) * 512
}

// respectsTheCache reads a file cold and then cached, each time through as.
func respectsTheCache(t *testing.T, as func(func())) (cold aio.Route) {
	data := testkit.Random(1, 16*mib)
	name := testkit.File(t, data)
	testkit.Evict(t, name)
	before := bytesFromDisk(t)
	as(func() { cold = readsAll(t, handle(t, aio.Config{}), name, data) })
	// Where the kernel will not say what is cached, a page of each block is tried. With 64 KiB pages that is above 2%.
	allowed := max(len(data)/50, len(data)/mib*os.Getpagesize())
	if warmed, read := testkit.Resident(t, name), bytesFromDisk(t)-before; warmed > allowed || read < len(data) {
		t.Errorf("a cold read took %d bytes from the disk and left %d in the cache, by %+v", read, warmed, cold)
	}
	testkit.FileHolds(t, name, data)
	var cached aio.Route
	before = bytesFromDisk(t)
	as(func() { cached = readsAll(t, handle(t, aio.Config{}), name, data) })
	if read := bytesFromDisk(t) - before; read > len(data)/50 || cached.Direct != 0 {
		t.Errorf("a cached read took %d bytes from the disk, by %+v", read, cached)
	}
	return cold
}

// The kernel tells only those who could write a file what is cached of it.
func TestFileOfAnotherUser(t *testing.T) {
	testkit.NeedRoot(t)
	if testkit.NeedDirectIO(t); testkit.Confined(t) {
		t.Logf("%+v", respectsTheCache(t, func(read func()) { testkit.Unprivileged(t, read) }))
	}
}

func TestForbiddenQuestions(t *testing.T) {
	for name, calls := range map[string][]uint32{
		"cachestat":             {unix.SYS_CACHESTAT},
		"cachestat and mincore": {unix.SYS_CACHESTAT, unix.SYS_MINCORE},
		"statx":                 {unix.SYS_STATX},
		"fallocate":             {unix.SYS_FALLOCATE},
	} {
		t.Run(name, func(t *testing.T) {
			if testkit.NeedDirectIO(t); !testkit.Confined(t) {
				return
			}
			testkit.Forbid(t, syscall.EPERM, calls...)
			if len(calls) == 1 { // the check itself needs mincore
				respectsTheCache(t, func(read func()) { read() })
			}
			if r := roundTrip(t, handle(t, aio.Config{}), testkit.Random(2, 4*mib+5), 3); r.Direct < 7*mib {
				t.Errorf("the route is %+v", r)
			}
		})
	}
}

// midRead starts a read of a cold file, and calls change when its first block has been asked for.
func midRead(t *testing.T, cfg aio.Config, data []byte, change func(name string)) ([]byte, error) {
	name := testkit.File(t, data)
	testkit.Evict(t, name)
	handle(t, cfg) // which skips an engine that is not here
	var once sync.Once
	replace(t, &system.OpenEngine, func(kind engine.Kind, depth int) (engine.Queue, error) {
		q, err := engine.Open(kind, depth)
		return interrupted{q, func() { once.Do(func() { change(name) }) }}, err
	})
	h := handle(t, cfg)
	got := aligned(t, h, len(data))
	n, err := open(t, h, name).StartRead(t.Context(), got, 0).Wait()
	return got[:n], err
}

type interrupted struct {
	engine.Queue
	by func()
}

func (q interrupted) Push(op engine.Op) {
	q.by()
	q.Queue.Push(op)
}

func TestFileChangesDuringARead(t *testing.T) {
	data := testkit.Random(3, 3*mib)
	eachSetup(t, func(t *testing.T, cfg aio.Config) {
		const left = mib + 777
		got, err := midRead(t, cfg, data, func(name string) {
			if err := os.Truncate(name, left); err != nil {
				t.Error(err)
			}
		})
		testkit.Fails(t, err, io.EOF)
		testkit.SameBytes(t, "the read of a file that shrank", got, data[:left])

		other := testkit.File(t, filler(len(data)))
		got, err = midRead(t, cfg, data, func(name string) {
			if err := os.Rename(other, name); err != nil {
				t.Error(err)
			}
		})
		check(t, err)
		testkit.SameBytes(t, "the read of a file that was replaced", got, data)
		if _, err := os.Stat(other); !errors.Is(err, os.ErrNotExist) {
			t.Errorf("the file was not replaced: %v", err)
		}
	}, func(cfg aio.Config) bool {
		return cfg.Engine == aio.EngineAuto && cfg.Cache == aio.CacheBuffered // it uses no queue, so there is no moment to choose
	})
}

// A file has two descriptors, and both must be of the file that the name led to first.
func TestFileIsReplacedDuringOpen(t *testing.T) {
	testkit.NeedDirectIO(t)
	data := testkit.Random(4, mib)
	name, other, openDirect := testkit.File(t, data), testkit.File(t, filler(mib)), system.OpenDirect
	replace(t, &system.OpenDirect, func(f *os.File, flag int) (*os.File, error) {
		check(t, os.Rename(other, name))
		return openDirect(f, flag)
	})
	readsAll(t, handle(t, aio.Config{Cache: aio.CacheDirect}), name, data)
}
