//go:build linux

package aio_test

import (
	"errors"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/engine"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/testkit"
)

func isDirect(op engine.Op) bool {
	flags, _ := unix.FcntlInt(uintptr(op.File.FD), unix.F_GETFL, 0)
	return flags&unix.O_DIRECT != 0
}

// roundTrip writes data at off, reads it back from the disk, and returns both routes together.
func roundTrip(t *testing.T, h *aio.Handle, data []byte, off int) aio.Route {
	t.Helper()
	name := testkit.File(t, filler(off))
	f := open(t, h, name)
	wrote := moves(t, f.StartWrite(t.Context(), data, int64(off)), len(data))
	testkit.FileHolds(t, name, append(filler(off), data...))
	testkit.Evict(t, name)
	got := aligned(t, h, len(data)+off)[off:]
	read := moves(t, f.StartRead(t.Context(), got, int64(off)), len(data))
	testkit.SameBytes(t, "the read", got, data)
	return wrote.Add(read)
}

func TestShortCountsAndInterruptionsAreContinued(t *testing.T) {
	testkit.NeedDirectIO(t)
	for seed := range uint64(6) {
		var mu sync.Mutex
		dice := rand.New(rand.NewPCG(seed, 0))
		useScript(t, func(op engine.Op) (int, error) {
			mu.Lock()
			roll, cut := dice.IntN(5), 1+dice.IntN(len(op.Buf))
			mu.Unlock()
			switch {
			case roll == 0:
				return 0, syscall.EINTR
			case roll == 1:
				return 0, syscall.EAGAIN
			case roll <= 3 && isDirect(op):
				op.Buf = op.Buf[:min((cut+4095)&^4095, len(op.Buf))]
			case roll <= 3:
				op.Buf = op.Buf[:cut]
			}
			return engine.Do(op)
		})
		h := handle(t, aio.Config{Engine: aio.EngineThreads, Cache: aio.CacheMode(seed % 3), BlockSize: 300 * kib})
		roundTrip(t, h, testkit.Random(seed, 2*mib+77), 1001)
	}
}

func TestOneFailedChunkFailsTheRequest(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.ENOSPC, syscall.EIO} {
		useScript(t, func(op engine.Op) (int, error) {
			if op.Off == 640*kib {
				return 0, errno
			}
			return engine.Do(op)
		})
		h := handle(t, aio.Config{Engine: aio.EngineThreads, BlockSize: 64 * kib})
		name, data := testkit.File(t, nil), testkit.Random(1, 2*mib)
		f := open(t, h, name)
		n, err := f.StartWrite(t.Context(), data, 0).Wait()
		testkit.Fails(t, err, errno, "aio: write "+name, "offset 655360")
		got, readErr := os.ReadFile(name)
		if n != 640*kib || readErr != nil {
			t.Fatalf("the count is %d (%v)", n, readErr)
		}
		testkit.SameBytes(t, "the counted bytes", got[:n], data[:n])
		testkit.Fails(t, f.Sync(), errno)
		testkit.Fails(t, f.Sync(), errno)
		if s := h.Stats(); s.Errors != 1 || s.BytesWritten != n {
			t.Errorf("the counters are %+v", s)
		}
	}
}

func TestEndlessEAGAINEnds(t *testing.T) {
	useScript(t, func(engine.Op) (int, error) { return 0, syscall.EAGAIN })
	f := open(t, handle(t, narrow), testkit.File(t, filler(10)))
	_, err := f.StartRead(t.Context(), make([]byte, 10), 0).Wait()
	testkit.Fails(t, err, syscall.EAGAIN)
}

func TestFailedSyncStaysFailed(t *testing.T) {
	f := open(t, handle(t, aio.Config{}), testkit.File(t, nil))
	result := error(syscall.EIO)
	replace(t, &system.Flush, func(*os.File) (err error) { err, result = result, nil; return err })
	testkit.Fails(t, f.Sync(), syscall.EIO, f.Name())
	testkit.Fails(t, f.Sync(), syscall.EIO, "earlier")
}

func TestAlignmentIsAskedOfTheKernel(t *testing.T) {
	testkit.NeedDirectIO(t)
	for _, align := range []int64{4096, 64 * kib} {
		replace(t, &system.AskAlignment, func(int) (hostio.Alignment, error) {
			return hostio.Alignment{Memory: align, Read: align, Write: align}, nil
		})
		useScript(t, func(op engine.Op) (int, error) {
			if isDirect(op) && (op.Off|int64(len(op.Buf))|int64(hostmem.Address(op.Buf)))%align != 0 {
				return 0, syscall.EINVAL
			}
			return engine.Do(op)
		})
		h := handle(t, aio.Config{Engine: aio.EngineThreads, Cache: aio.CacheDirect, BlockSize: 400_000})
		if r := roundTrip(t, h, testkit.Random(2, 2*mib+512), 512); r.Buffered > 2*align {
			t.Errorf("%d bytes went buffered", r.Buffered)
		}
	}
}

func TestDirectIORefused(t *testing.T) {
	for when, refuse := range map[string]func(t *testing.T){
		"at open": func(t *testing.T) {
			replace(t, &system.OpenDirect, func(*os.File, int) (*os.File, error) { return nil, syscall.EINVAL })
		},
		"at the first transfer": func(t *testing.T) {
			useScript(t, func(op engine.Op) (int, error) {
				if isDirect(op) {
					return 0, syscall.EINVAL
				}
				return engine.Do(op)
			})
		},
	} {
		t.Run(when, func(t *testing.T) {
			testkit.NeedDirectIO(t)
			refuse(t)
			data := testkit.Random(3, 3*mib)
			r := roundTrip(t, handle(t, aio.Config{}), data, 0)
			if detail := fellBack(t, r, aio.ReasonDirectRefused); r.Direct != 0 || !strings.Contains(detail, "O_DIRECT") {
				t.Errorf("the route is %s, because %s", r, detail)
			}
			f, err := handle(t, aio.Config{Cache: aio.CacheDirect}).Open(testkit.File(t, data))
			if err == nil {
				_, err = f.ReadAt(make([]byte, len(data)), 0)
			}
			testkit.Fails(t, err, syscall.EINVAL)
		})
	}
}

func TestRefusedEngine(t *testing.T) {
	testkit.NeedDirectIO(t)
	if len(engine.Preferred()) == 1 {
		testkit.Lacks(t, testkit.KernelAIO, "this build has only threads")
	}
	refusal := errors.New("no queue for you")
	replace(t, &system.OpenEngine, func(kind engine.Kind, depth int) (engine.Queue, error) {
		if kind != engine.Threads {
			return nil, refusal
		}
		return engine.Open(kind, depth)
	})
	h := handle(t, aio.Config{})
	r := roundTrip(t, h, testkit.Random(4, 3*mib), 0)
	if detail := fellBack(t, r, aio.ReasonEngineUnavailable); r.Threads != 6*mib || !strings.Contains(detail, refusal.Error()) {
		t.Errorf("the route is %s, because %s", r, detail)
	}
	if h.Engine() != aio.EngineThreads || h.Stats().Fallbacks[aio.ReasonEngineUnavailable] != 2 {
		t.Errorf("the engine is %s, and the counters %+v", h.Engine(), h.Stats())
	}
	_, err := aio.NewOn(system, aio.Config{Engine: aio.EngineKernelAIO})
	testkit.Fails(t, err, refusal, "kernel-aio")
}
