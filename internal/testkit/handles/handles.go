// Package handles gives handles to the tests of the packages above aio, whose own tests import testkit.
package handles

import (
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/testkit"
)

// Host returns a handle with the zero Config. The test fails unless it closes cleanly at the end.
func Host(tb testing.TB) *aio.Handle {
	tb.Helper()
	h, err := aio.New(aio.Config{})
	testkit.Check(tb, err)
	tb.Cleanup(func() { testkit.Check(tb, h.Close()) })
	return h
}
