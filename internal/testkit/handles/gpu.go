//go:build linux

package handles

import (
	"testing"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/cufiledouble"
)

// GPU returns a handle on the doubles or, with PENSTOCK_TEST_GPU=1, on a real GPU. The test fails unless it closes cleanly.
func GPU(tb testing.TB, mode gds.Mode) *gds.Handle {
	tb.Helper()
	switch {
	case !cuda.Built:
		testkit.Lacks(tb, testkit.CUDAOp, "it is left out of this build")
	case mode == gds.ModeCuFile && !cufile.Built:
		testkit.Lacks(tb, testkit.GDSOp, "it is left out of this build")
	case !cudadouble.RealGPU():
		cudadouble.Need(tb)
		if mode == gds.ModeCuFile {
			cufiledouble.Need(tb)
			cufiledouble.Use(tb, cufiledouble.CompatOnly)
		}
	}
	h, err := gds.New(gds.Config{Mode: mode, StagingBytes: 8 << 20})
	if err == nil {
		tb.Cleanup(func() { testkit.Check(tb, h.Close()) })
	}
	if mode == gds.ModeCuFile && cudadouble.RealGPU() {
		if err == nil {
			_, err = h.Open(testkit.File(tb, nil)) // cuFile may refuse the disk
		}
		if err != nil {
			testkit.Lacks(tb, testkit.GPUCuFile, "%v", err)
		}
	}
	testkit.Check(tb, err)
	return h
}
