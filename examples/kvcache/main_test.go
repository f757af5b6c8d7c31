//go:build linux

package main

import (
	"os"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
)

func TestTwoSequencesSwapTheirBlocks(t *testing.T) {
	if !cudadouble.RealGPU() {
		cudadouble.Need(t)
	}
	dir := t.TempDir()
	testkit.Check(t, run(t.Context(), dir, 20))
	if left, err := os.ReadDir(dir); len(left) > 0 || err != nil {
		t.Errorf("the folder holds %v (%v)", left, err)
	}
}
