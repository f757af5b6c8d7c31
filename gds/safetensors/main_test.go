//go:build linux

package safetensors

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/handles"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

var (
	check      = testkit.Check
	installErr error
	// keptContext saves each test on a real GPU the time that a context takes to make.
	keptContext *gds.Handle
)

// The same tests run on the double and, with PENSTOCK_TEST_GPU=1, on a real GPU.
func TestMain(m *testing.M) {
	if !cudadouble.RealGPU() && os.Getenv(childEnv) == "" {
		installErr = cudadouble.Install()
	}
	os.Exit(m.Run())
}

// gpuHandle requires a GPU, real or not. With the double, the test fails if it leaks or misuses anything.
func gpuHandle(t *testing.T) *gds.Handle {
	t.Helper()
	cfg := gds.Config{Mode: gds.ModeStaged, StagingBytes: 8 * mib}
	var err error
	switch {
	case !cuda.Built:
		testkit.Lacks(t, testkit.CUDAOp, "it is left out of this build")
	case installErr != nil:
		cudadouble.Failed(t, installErr)
	case !cudadouble.RealGPU():
		held := cudadouble.Live()
		t.Cleanup(func() {
			if left, misuse := cudadouble.Live(), cudadouble.Violations(); left != held || len(misuse) > 0 {
				t.Errorf("held %+v before and %+v after; misuse: %q", held, left, misuse)
			}
		})
	case keptContext == nil:
		if keptContext, err = gds.New(cfg); err != nil {
			testkit.Lacks(t, testkit.GPU, "%v", err)
		}
	}
	h, err := gds.New(cfg)
	check(t, err)
	t.Cleanup(func() { check(t, h.Close()) })
	return h
}

var hostHandle = handles.Host

// A side is a handle of either kind.
type side struct {
	*testing.T
	gpu  *gds.Handle
	host *aio.Handle
}

func eachTarget(t *testing.T, test func(on side)) {
	t.Run("host", func(t *testing.T) { test(side{T: t, host: hostHandle(t)}) })
	t.Run("gpu", func(t *testing.T) { test(side{T: t, gpu: gpuHandle(t)}) })
}

func (on side) stats() aio.Stats {
	if on.gpu != nil {
		return on.gpu.Stats()
	}
	return on.host.Stats()
}

// place copies data to the side's kind of memory.
func (on side) place(data []byte) Data {
	if on.gpu == nil {
		return Data{Host: slices.Clone(data)}
	}
	b, err := on.gpu.Alloc(int64(len(data)))
	check(on, err)
	on.Cleanup(func() {
		if err := b.Free(); !errors.Is(err, fs.ErrClosed) {
			check(on, err)
		}
	})
	check(on, b.CopyFrom(data))
	return Data{GPU: b}
}

func bytesOf(t testing.TB, d Data) []byte {
	if d.GPU == nil {
		return d.Host
	}
	data := make([]byte, d.GPU.Len())
	check(t, d.GPU.CopyTo(data))
	return data
}

// holds checks that m has exactly the tensors of want, which are on the host.
func holds(t testing.TB, m *Model, want []Tensor) {
	t.Helper()
	if len(m.Tensors) != len(want) {
		t.Fatalf("got %d tensors, want %d", len(m.Tensors), len(want))
	}
	for _, w := range want {
		got := m.Tensor(w.Name)
		if got == nil || got.DType != w.DType || !slices.Equal(got.Shape, w.Shape) {
			t.Fatalf("tensor %+v is missing, or has another type or shape", w.Info)
		}
		testkit.SameBytes(t, fmt.Sprintf("%+v", w.Info), bytesOf(t, got.Data), w.Host)
	}
}

func random(seed uint64, name string, dtype DType, shape ...int64) Tensor {
	info := Info{Name: name, DType: dtype, Shape: shape}
	return Tensor{Info: info, Data: Data{Host: testkit.Random(seed, int(info.Size()))}}
}

// byteTensors returns one tensor of bytes for each size. The names do not depend on the seed.
func byteTensors(seed uint64, sizes ...int64) (all []Tensor) {
	for i, size := range sizes {
		all = append(all, random(seed<<20+uint64(i), fmt.Sprint("t", i), U8, size))
	}
	return all
}

// raw makes a file of a header and some zeros.
func raw(header string, data int) []byte {
	return slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(header))), []byte(header), make([]byte, data))
}

func put(t testing.TB, dir, name string, data []byte) string {
	t.Helper()
	name = filepath.Join(dir, name)
	check(t, os.MkdirAll(filepath.Dir(name), 0o755))
	check(t, os.WriteFile(name, data, 0o644))
	return name
}

func names(t testing.TB, dir string) (all []string) {
	t.Helper()
	listing, err := os.ReadDir(dir)
	check(t, err)
	for _, entry := range listing {
		all = append(all, entry.Name())
	}
	return all
}
