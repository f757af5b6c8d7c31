package cudadouble

import (
	"errors"
	"testing"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/testkit"
)

// Need is Install for one test, which it skips in a build that leaves out the cuda op.
func Need(tb testing.TB) {
	tb.Helper()
	if !cuda.Built {
		testkit.Lacks(tb, testkit.CUDAOp, "it is left out of this build")
	}
	Failed(tb, Install())
}

// Failed ends the test if a double could not be installed: as a skip only for want of a C compiler.
func Failed(tb testing.TB, err error) {
	tb.Helper()
	if errors.Is(err, errors.ErrUnsupported) {
		testkit.Lacks(tb, testkit.CC, "%v", err)
	}
	testkit.Check(tb, err)
}
