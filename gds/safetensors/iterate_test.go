//go:build linux

package safetensors

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"os"
	"slices"
	"strconv"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
)

func (on side) tensors(ctx context.Context, path string, opts *LoadOptions) iter.Seq2[*OwnedTensor, error] {
	if on.gpu != nil {
		return Tensors(ctx, on.gpu, path, opts)
	}
	return Tensors(ctx, on.host, path, opts)
}

func TestTensorsComeInOrderAndOwnTheirMemory(t *testing.T) {
	want := byteTensors(1, slices.Repeat([]int64{1, 0, 70 * kib, 300*kib + 1, 4097, 100 * kib, 100 * kib}, 4)...)
	path := foreignShards(t, t.TempDir(), want)
	eachTarget(t, func(on side) {
		for _, limit := range []int64{0, 1, 256 * kib} {
			var kept []*OwnedTensor
			var yielded, progress int64
			before, i := on.stats().BytesRead, 0
			for x, err := range on.tensors(on.Context(), path, &LoadOptions{ReadAheadBytes: limit, OnProgress: func(done, _ int64) { progress = done }}) {
				check(on, err)
				testkit.SameBytes(on, want[i].Name, bytesOf(on, x.Data), want[i].Host)
				yielded += x.Size()
				// All that has been started is given the time to end.
				if on.gpu != nil {
					_, err = on.gpu.Wait()
				} else {
					_, err = on.host.Wait()
				}
				check(on, err)
				ahead := on.stats().BytesRead - before - yielded
				if x.Name != want[i].Name || limit > 0 && ahead > limit && ahead != want[nextWithBytes(want, i)].Size() || i == 0 && ahead == 0 {
					on.Fatalf("at %s, in place of %s, %d bytes are read ahead with a limit of %d", x.Name, want[i].Name, ahead, limit)
				}
				if i%3 == 0 {
					kept = append(kept, x)
				} else {
					check(on, x.Free())
					testkit.Fails(on, x.Free(), fs.ErrClosed, x.Name)
				}
				i++
			}
			if i != len(want) || progress != yielded {
				on.Errorf("%d tensors of %d bytes came, and progress ended at %d", i, yielded, progress)
			}
			for i, x := range kept {
				testkit.SameBytes(on, "after the loop, "+x.Name, bytesOf(on, x.Data), want[3*i].Host)
				check(on, x.Free())
			}
		}
	})
}

func nextWithBytes(all []Tensor, after int) int {
	return after + 1 + slices.IndexFunc(all[after+1:], func(x Tensor) bool { return x.Size() > 0 })
}

func TestTensorsOfAModelLargerThanTheMemory(t *testing.T) {
	if cudadouble.RealGPU() {
		testkit.Lacks(t, testkit.Doubles, "filling a real GPU would fail whatever else runs on it")
	}
	t.Setenv(cudadouble.MemoryEnv, strconv.Itoa(24*mib))
	if !testkit.Confined(t) {
		return
	}
	h := gpuHandle(t)
	want := byteTensors(2, slices.Repeat([]int64{4 * mib, 3 * mib, 12 * mib, 5}, 3)...)
	path := oneFile(t, want)
	_, err := Load(t.Context(), h, path, nil)
	testkit.Fails(t, err, syscall.ENOMEM)

	i := 0
	for x, err := range Tensors(t.Context(), h, path, nil) {
		check(t, err)
		testkit.SameBytes(t, x.Name, bytesOf(t, x.Data), want[i].Host)
		check(t, x.Free())
		i++
	}
	if i != len(want) {
		t.Errorf("%d tensors came", i)
	}
	for x, failure := range Tensors(t.Context(), h, path, nil) {
		if err = failure; err == nil {
			defer func() { check(t, x.Free()) }()
		}
	}
	testkit.Fails(t, err, syscall.ENOMEM, `tensor "t`, "free")
}

func TestReadAheadLeavesTheHostRoom(t *testing.T) {
	if !testkit.ConfinedWithMounts(t) {
		return
	}
	const size = 256 * kib
	want, h := byteTensors(5, slices.Repeat([]int64{size}, 32)...), hostHandle(t)
	path, meminfo := oneFile(t, want), testkit.File(t, nil)
	setFree := func(bytes int) {
		check(t, os.WriteFile(meminfo, fmt.Appendf(nil, "MemAvailable: %d kB\n", bytes/kib), 0o600))
	}
	setFree(32 * size)
	check(t, unix.Mount(meminfo, "/proc/meminfo", "", unix.MS_BIND, ""))
	var ahead []int64 // tensors
	for x, err := range Tensors(t.Context(), h, path, nil) {
		check(t, err)
		testkit.SameBytes(t, x.Name, x.Host, want[len(ahead)].Host)
		_, err = h.Wait()
		check(t, err)
		ahead = append(ahead, h.Stats().BytesRead/size-int64(len(ahead)+1))
		setFree(2 * size) // and the loop keeps its tensors
	}
	if len(ahead) != len(want) || ahead[0] != 8 || slices.Max(ahead[10:]) > 2 {
		t.Errorf("with room for 32 tensors, and then for 2, the loop was ahead by %v", ahead)
	}
}

func TestLoopThatEndsEarlyLeavesOnlyItsOwnTensors(t *testing.T) {
	want := byteTensors(3, slices.Repeat([]int64{256 * kib}, 8)...)
	eachTarget(t, func(on side) {
		for how, cause := range map[string]error{"break": nil, "panic": nil, "cancel": context.Canceled, "shrink": io.ErrUnexpectedEOF} {
			path := oneFile(on, want)
			ctx, cancel := context.WithCancel(on.Context())
			var given []*OwnedTensor
			var err error
			func() {
				defer func() { _ = recover() }()
				for x, failure := range on.tensors(ctx, path, &LoadOptions{ReadAheadBytes: 512 * kib}) {
					if err = failure; err != nil {
						continue
					}
					given = append(given, x)
					switch how {
					case "break":
						return
					case "panic":
						panic(how)
					case "cancel":
						cancel()
					default:
						check(on, os.Truncate(path, mib))
					}
				}
			}()
			cancel()
			if !errors.Is(err, cause) || on.stats().InFlight != 0 || len(given) == 0 {
				on.Errorf("after a %s: %v, with %d tensors given and %d requests left", how, err, len(given), on.stats().InFlight)
			}
			for i, x := range given {
				testkit.SameBytes(on, x.Name, bytesOf(on, x.Data), want[i].Host)
				check(on, x.Free())
			}
		}
	})
}

func TestTensorThatAViewHoldsIsNotReused(t *testing.T) {
	h := gpuHandle(t)
	for x, err := range Tensors(t.Context(), h, oneFile(t, byteTensors(4, kib)), nil) {
		check(t, err)
		inTransfer := gpu.Unseal(part(t, x.Data, 1, 2).GPU)
		check(t, inTransfer.Acquire())
		testkit.Fails(t, x.Free(), syscall.EBUSY)
		inTransfer.Release()
		check(t, x.Free())
		testkit.Fails(t, inTransfer.Acquire(), fs.ErrClosed)
	}
}
