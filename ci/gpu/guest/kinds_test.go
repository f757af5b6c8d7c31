//go:build linux && cgo

package main

import (
	"strings"
	"testing"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/gds/cufile"
	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
	"github.com/penstock-go/penstock/internal/testkit/cufiledouble"
)

// capturing prepares a kind of call, and runs it with the stream of a capture that is in progress.
func capturing(t *testing.T, kind string, during func(*trial, cuda.Stream) error) {
	t.Helper()
	if !cudadouble.RealGPU() {
		cudadouble.Need(t)
		if strings.HasPrefix(kind, "cufile") {
			testkit.NeedDirectIO(t)
			cufiledouble.Need(t)
			cufiledouble.Use(t, cufiledouble.CompatOnly)
		}
		t.Cleanup(func() {
			for _, v := range cudadouble.Violations() {
				t.Errorf("misuse of the driver: %s", v)
			}
		})
	}
	device, err := gpu.Open(0)
	testkit.Check(t, err)
	defer func() { testkit.Check(t, device.Release()) }()
	s, err := device.NewStream()
	testkit.Check(t, err)
	defer func() { testkit.Check(t, device.DestroyStream(s)) }()

	trial := prepare(kind, t.TempDir(), 16*blockBytes)
	testkit.Check(t, cudadouble.Capture(device, s, func() {
		defer func() { testkit.Check(t, trial.finish()) }()
		testkit.Check(t, trial.err)
		testkit.Check(t, during(trial, s))
	}))
}

func TestEachKindOfCallBesideACapture(t *testing.T) {
	for kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			capturing(t, kind, func(trial *trial, _ cuda.Stream) error { return trial.call() })
		})
	}
}

func TestCuFileRefusesACapturingStream(t *testing.T) {
	capturing(t, "cufile-register", func(trial *trial, s cuda.Stream) error {
		return attempt(func() {
			r := newRaw(trial, 0)
			registered := must(r.driver.RegisterStream(must(r.handle.BorrowStream(uintptr(s))), 0))
			_, err := registered.StartRead(r.file, cufile.Device(r.buffer), 0)
			testkit.Fails(t, err, cuda.ErrCapturing)
		})
	})
}

func TestACapturingStreamIsRefused(t *testing.T) {
	capturing(t, "alloc-free", func(trial *trial, s cuda.Stream) error { return refusal(trial, uintptr(s)) })
}
