package cufiledouble

import (
	"testing"

	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
)

// Need is Install for one test, which it skips in a build that leaves out the gds op.
func Need(tb testing.TB) {
	tb.Helper()
	cudadouble.Need(tb)
	if !cufile.Built {
		testkit.Lacks(tb, testkit.GDSOp, "it is left out of this build")
	}
	cudadouble.Failed(tb, Install())
}
