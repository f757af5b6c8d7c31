package testkit

import "testing"

// ending records how Lacks would end a test.
type ending struct {
	testing.TB
	failed bool
}

func (e *ending) Fatalf(string, ...any) { e.failed = true }
func (*ending) Skipf(string, ...any)    {}

func TestLacksFailsForWhatIsRequired(t *testing.T) {
	for _, c := range []struct {
		required string
		lacking  Facility
		fails    bool
	}{
		{"", GPU, false}, {"cc,gpu", GPU, true}, {"gpu", CUDAOp, true}, {"gpu-cufile", GPU, true},
		{"doubles", CUDAOp, true}, {"gpu", GPUCuFile, false}, {"gpu", Doubles, false}, {"doubles", GPU, false},
	} {
		t.Setenv("PENSTOCK_REQUIRE", c.required)
		end := &ending{TB: t}
		Lacks(end, c.lacking, "it is missing")
		if end.failed != c.fails {
			t.Errorf("requiring %q and lacking %s: failed is %t", c.required, c.lacking, end.failed)
		}
	}
}
