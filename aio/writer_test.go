//go:build linux

package aio_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/engine"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/fusemount"
)

// onlyFile checks a file's content, and that no draft lies beside it.
func onlyFile(t *testing.T, name string, want []byte) {
	t.Helper()
	testkit.FileHolds(t, name, want)
	if listing, err := os.ReadDir(filepath.Dir(name)); len(listing) != 1 {
		t.Fatalf("the folder has %v (%v)", listing, err)
	}
}

func TestWriterTakesAnySizes(t *testing.T) {
	h, data := handle(t, aio.Config{}), testkit.Random(1, 66*mib)
	for _, sizes := range [][]int{
		{}, {0, 1}, {4095, 1, 64 * kib, 3}, {8 * mib},
		{8*mib - 1, 2, 41 * mib, 7*mib - 1}, // round all the buffers, and end with a full one
		{48 * mib}, {3, 65*mib + 1, 5},      // without a copy
	} {
		name := testkit.File(t, []byte("old"))
		w, err := h.NewWriter(t.Context(), name)
		check(t, err)
		total := 0
		for _, size := range sizes {
			p := bytes.Clone(data[total : total+size])
			if n, err := w.Write(p); n != size || err != nil {
				t.Fatalf("%v: wrote %d of %d: %v", sizes, n, size, err)
			}
			clear(p) // an io.Writer must not keep it
			total += size
		}
		testkit.FileHolds(t, name, []byte("old"))
		check(t, w.Commit())
		check(t, w.Abort())
		onlyFile(t, name, data[:total])
		var stat syscall.Stat_t
		if check(t, syscall.Stat(name, &stat)); stat.Blocks*512 > int64(total+mib) {
			t.Errorf("%v: %d blocks stay reserved", sizes, stat.Blocks)
		}
		check(t, os.Remove(name))
	}
}

func TestWriterThatEndsBadlyKeepsTheOldFile(t *testing.T) {
	for how, want := range map[string]error{"abort": fs.ErrClosed, "cancel": context.Canceled, "close": fs.ErrClosed} {
		h, name := handle(t, aio.Config{}), testkit.File(t, []byte("old"))
		ctx, cancel := context.WithCancel(t.Context())
		w, err := h.NewWriter(ctx, name)
		check(t, err)
		_, err = w.Write(filler(9 * mib))
		check(t, err)
		switch how {
		case "abort":
			check(t, w.Abort())
		case "cancel":
			cancel()
		default:
			check(t, h.Close())
		}
		if _, err := w.Write([]byte{1}); how != "close" {
			testkit.Fails(t, err, want, name)
		}
		testkit.Fails(t, w.Commit(), want, name)
		onlyFile(t, name, []byte("old"))
		cancel()
	}
}

func TestWriterReportsAFailedBlockAtCommit(t *testing.T) {
	useScript(t, func(op engine.Op) (int, error) {
		if op.Off == 2*mib {
			return 0, syscall.ENOSPC
		}
		return engine.Do(op)
	})
	h := handle(t, aio.Config{Engine: aio.EngineThreads})
	for _, size := range []int{4 * mib, 9 * mib, 48 * mib} {
		name := testkit.File(t, []byte("old"))
		w, err := h.NewWriter(t.Context(), name)
		check(t, err)
		_, _ = w.Write(filler(size)) // as a careless encoder does
		testkit.Fails(t, w.Commit(), syscall.ENOSPC, name)
		onlyFile(t, name, []byte("old"))
	}
}

func TestConcurrentWritersNeverMix(t *testing.T) {
	h, name := handle(t, aio.Config{}), testkit.File(t, nil)
	var writers sync.WaitGroup
	for i := range 24 {
		writers.Go(func() {
			w, err := h.NewWriter(t.Context(), name)
			if err == nil {
				_, _ = w.Write(bytes.Repeat([]byte{byte(i)}, 70*kib+i))
				err = w.Commit()
			}
			if err != nil {
				t.Error(err)
			}
		})
	}
	writers.Wait()
	got, err := os.ReadFile(name)
	check(t, err)
	onlyFile(t, name, bytes.Repeat(got[:1], 70*kib+int(got[0])))
}

func TestWriterReservesOnlyWhatItWasGiven(t *testing.T) {
	name := filepath.Join(t.TempDir(), "out")
	w, err := handle(t, aio.Config{}).NewWriter(t.Context(), name)
	check(t, err)
	for range 33 {
		_, err := w.Write(filler(mib))
		check(t, err)
	}
	drafts, err := filepath.Glob(filepath.Dir(name) + "/.*")
	check(t, err)
	var stat syscall.Stat_t
	if check(t, syscall.Stat(drafts[0], &stat)); stat.Blocks*512 > 33*mib {
		t.Errorf("33 MiB take %d blocks", stat.Blocks)
	}
	check(t, w.Abort())
}

func TestWriterOnMountsThatLackSomething(t *testing.T) {
	h, data := handle(t, aio.Config{}), testkit.Random(1, 17*mib+5)
	for _, lacking := range []fusemount.Options{{WriteInOrder: true}, {NoTruncate: true}, {NoRename: true}} {
		m := fusemount.New(t, lacking)
		name := m.File("out", []byte("old"))
		w, err := h.NewWriter(t.Context(), name)
		if !lacking.NoTruncate {
			testkit.Fails(t, err, errors.ErrUnsupported, map[bool]string{true: "has no rename", false: "only in order"}[lacking.NoRename])
			onlyFile(t, name, []byte("old"))
			continue
		}
		check(t, err)
		_, _ = w.Write(data) // Commit reports a failure
		check(t, w.Commit())
		onlyFile(t, filepath.Join(m.Backing, "out"), data)
	}
}

func BenchmarkWriter(b *testing.B) {
	const total = 256 * mib
	h, name := handle(b, aio.Config{}), filepath.Join(b.TempDir(), "out")
	for _, size := range []int{4 * kib, mib, 64 * mib} {
		b.Run(fmt.Sprint(size/kib, "KiB"), func(b *testing.B) {
			p := testkit.Random(1, size)
			b.SetBytes(total)
			for b.Loop() {
				w, err := h.NewWriter(b.Context(), name)
				check(b, err)
				for range total / size {
					_, _ = w.Write(p) // Commit reports a failure
				}
				check(b, w.Commit())
			}
		})
	}
}
