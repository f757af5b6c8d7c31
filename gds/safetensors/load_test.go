//go:build linux

package safetensors

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/testkit"
)

func TestLoadAlignsHandsOverAndReports(t *testing.T) {
	want := byteTensors(1, 1, 0, 4097, 9*mib+3, 255, 64*kib, 3*mib)
	for name, path := range map[string]string{"file": oneFile(t, want), "shards": foreignShards(t, t.TempDir(), want)} {
		testkit.Evict(t, oneOf(t, path, "t3"))
		t.Run(name, func(t *testing.T) {
			eachTarget(t, func(on side) {
				arrived, progress, total := map[string][]byte{}, []int64{}, int64(0)
				m := on.loads(path, &LoadOptions{
					OnTensor: func(x Tensor) error {
						if _, twice := arrived[x.Name]; twice {
							on.Errorf("%s was handed over twice", x.Name)
						}
						arrived[x.Name] = slices.Clone(bytesOf(on, x.Data))
						return nil
					},
					OnProgress: func(done, of int64) { progress, total = append(progress, done), of },
				}, want)
				var sum int64
				for i, x := range m.Tensors {
					testkit.SameBytes(on, "at hand-over, "+x.Name, arrived[x.Name], want[i].Host)
					address := hostmem.Address(x.Host)
					if x.GPU != nil {
						address = x.GPU.Ptr()
					}
					if sum += x.Size(); x.Size() > 0 && address%256 != 0 || (x.GPU != nil) != (on.gpu != nil) {
						on.Errorf("%s is at %#x, on the GPU: %t", x.Name, address, x.GPU != nil)
					}
				}
				if len(progress) < 3 || !slices.IsSorted(progress) || progress[len(progress)-1] != sum || total != sum {
					on.Errorf("progress went %v of %d, for %d bytes", progress, total, sum)
				}
				if pinned := on.stats().PinnedBytes; pinned > 8*mib {
					on.Errorf("%d bytes are pinned, which is above the cap", pinned)
				}
			})
		})
	}
}

// oneOf returns the file that holds a tensor.
func oneOf(t *testing.T, path, tensor string) string {
	c, err := Inspect(path)
	check(t, err)
	return c.Tensors[slices.IndexFunc(c.Tensors, func(e Entry) bool { return e.Name == tensor })].File
}

func TestFilterAndInto(t *testing.T) {
	all := byteTensors(2, 100, mib, 70*kib, 7)
	path := oneFile(t, all)
	eachTarget(t, func(on side) {
		filler := bytes.Repeat([]byte{0xA5}, 80*kib)
		own := on.place(filler)
		m := on.loads(path, &LoadOptions{
			Filter: func(i Info) bool { return i.Name != "t1" },
			Into:   func(i Info) (Data, error) { return map[string]Data{"t2": own}[i.Name], nil },
		}, []Tensor{all[0], all[2], all[3]})
		if read := on.stats().BytesRead; read >= mib {
			on.Errorf("%d bytes were read", read)
		}
		check(on, m.Free())
		testkit.SameBytes(on, "the caller's memory", bytesOf(on, own), slices.Concat(all[2].Host, filler[70*kib:]))

		_, err := on.tryLoad(on.Context(), path, &LoadOptions{Into: func(Info) (Data, error) { return own, nil }})
		testkit.Fails(on, err, fs.ErrInvalid, `"t1"`, "needs 1048576 bytes")
	})
}

func TestFailedLoadFreesEverything(t *testing.T) {
	path, stop := oneFile(t, byteTensors(3, 10, 9*mib, 9*mib)), errors.New("stop")
	eachTarget(t, func(on side) {
		for how, want := range map[string]error{"error": stop, "panic": stop, "cancel": context.Canceled} {
			ctx, cancel := context.WithCancel(on.Context())
			var first Tensor
			err := func() (err error) {
				defer func() {
					if r := recover(); r != nil {
						err, _ = r.(error)
					}
				}()
				_, err = on.tryLoad(ctx, path, &LoadOptions{OnTensor: func(x Tensor) error {
					switch first = x; how {
					case "panic":
						panic(stop)
					case "error":
						return stop
					}
					cancel()
					return nil
				}})
				return err
			}()
			cancel()
			testkit.Fails(on, err, want)
			if on.stats().InFlight != 0 || first.GPU != nil && first.GPU.Ptr() != 0 {
				on.Errorf("after a %s, a request or the memory is left", how)
			}
		}
	})
}

func TestFileThatShrinksDuringLoad(t *testing.T) {
	eachTarget(t, func(on side) {
		path := oneFile(on, byteTensors(4, mib))
		_, err := on.tryLoad(on.Context(), path, &LoadOptions{Filter: func(Info) bool { return os.Truncate(path, 5000) == nil }})
		testkit.Fails(on, err, io.ErrUnexpectedEOF, "shrank")
	})
}

func TestWhatCannotFitIsRefusedBeforeReading(t *testing.T) {
	const size = 8 << 40
	head := raw(fmt.Sprintf(`{"a":{"dtype":"U8","shape":[%d],"data_offsets":[0,%[1]d]}}`, size), 0)
	path := testkit.File(t, head)
	check(t, os.Truncate(path, int64(len(head))+size))
	eachTarget(t, func(on side) {
		_, err := on.tryLoad(on.Context(), path, nil)
		testkit.Fails(on, err, syscall.ENOMEM, "8796093022208 bytes", "free")
		if reads := on.stats().Reads; reads != 0 {
			on.Errorf("%d reads were made", reads)
		}
	})
}

func TestNeighboursAreReadTogether(t *testing.T) {
	want := byteTensors(5, slices.Repeat([]int64{1000}, 2000)...)
	path := oneFile(t, want)
	readCalls := func() (n int) {
		text, err := os.ReadFile("/proc/self/io")
		if _, after, ok := bytes.Cut(text, []byte("syscr:")); err == nil && ok {
			_, _ = fmt.Sscan(string(after), &n)
		}
		return n
	}
	eachTarget(t, func(on side) {
		before := readCalls()
		on.loads(path, nil, want)
		if calls, requests := readCalls()-before, on.stats().Reads; calls > 200 || requests > 4 {
			on.Errorf("%d tensors took %d requests and %d read calls", len(want), requests, calls)
		}
	})
}

func TestHostLoadPrintsItsRoute(t *testing.T) {
	want := byteTensors(6, mib)
	m := side{T: t, host: hostHandle(t)}.loads(oneFile(t, want), nil, want)
	if got := m.Route.String(); got != "buffered via threads" {
		t.Errorf("the route is %q", got)
	}
}

func TestFailedLoadWaitsForTransfersOfItsTensors(t *testing.T) {
	h, stop := gpuHandle(t), errors.New("stop")
	out, err := h.Create(filepath.Join(t.TempDir(), "out"))
	check(t, err)
	want := byteTensors(7, 4*mib)
	var handed Tensor
	_, err = Load(t.Context(), h, oneFile(t, want), &LoadOptions{OnTensor: func(x Tensor) error {
		handed = x
		out.StartWrite(t.Context(), x.GPU, 0)
		return stop
	}})
	if !errors.Is(err, stop) || errors.Is(err, syscall.EBUSY) || handed.GPU.Ptr() != 0 {
		t.Errorf("the tensor is at %#x after %v", handed.GPU.Ptr(), err)
	}
	check(t, out.Close())
	testkit.FileHolds(t, out.Name(), want[0].Host)
}

func TestNilContext(t *testing.T) {
	var none context.Context
	h, path := hostHandle(t), oneFile(t, byteTensors(8, 1))
	_, err := Load(none, h, path, nil)
	testkit.Fails(t, err, fs.ErrInvalid, "nil context")
	err = nil
	for _, err = range Tensors(none, h, path, nil) {
		break
	}
	testkit.Fails(t, err, fs.ErrInvalid, "nil context")
}
