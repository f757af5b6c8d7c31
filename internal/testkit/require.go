// Package testkit holds what the tests of several packages share. Only tests import it.
package testkit

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
)

// A Facility is something that a test may need and a machine may lack.
type Facility string

// The facilities that PENSTOCK_REQUIRE can name. A package may declare others that only it needs.
const (
	CC          Facility = "cc"          // a C compiler
	KernelAIO   Facility = "aio"         // the kernel AIO engine
	Uring       Facility = "uring"       // the io_uring engine
	DirectIO    Facility = "direct"      // O_DIRECT in the temporary folder
	CUDAOp      Facility = "cuda"        // a build with the cuda op
	GDSOp       Facility = "gds"         // a build with the gds op
	Doubles     Facility = "doubles"     // the stand-ins for libcuda and libcufile, which a real GPU displaces
	CuFile      Facility = "cufile"      // NVIDIA's own libcufile
	GPU         Facility = "gpu"         // a real GPU
	GPUCuFile   Facility = "gpu-cufile"  // a real GPU whose libcufile accepts files in the temporary folder
	Root        Facility = "root"        // the right to mount and to change user
	Long        Facility = "long"        // the time for long tests, which -short denies
	Unsanitized Facility = "unsanitized" // a build without -race or -asan
)

// neededBy lists, for a facility, those that cannot be had without it.
var neededBy = map[Facility][]Facility{
	CUDAOp: {GDSOp, GPU},
	GDSOp:  {Doubles, GPUCuFile},
	GPU:    {GPUCuFile},
}

// Required reports whether PENSTOCK_REQUIRE names f, or something that needs f.
func Required(f Facility) bool {
	named := strings.Split(os.Getenv("PENSTOCK_REQUIRE"), ",")
	return slices.Contains(named, string(f)) || slices.ContainsFunc(neededBy[f], Required)
}

// Lacks ends a test that cannot run without f: as a skip, or as a failure if f is required. The linter
// allows no other way to skip.
func Lacks(tb testing.TB, f Facility, format string, args ...any) {
	tb.Helper()
	why := fmt.Sprintf(format, args...)
	if Required(f) {
		tb.Fatalf("PENSTOCK_REQUIRE asks for %s, which is missing: %s", f, why)
	}
	tb.Skipf("no %s: %s", f, why) //nolint:forbidigo // the one skip
}
