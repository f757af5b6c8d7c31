package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/tool/report"
)

// trialBytes is a multiple of every alignment, so that all of a transfer takes the path being tried.
const trialBytes = 64 << 10

func trialData() []byte {
	data := make([]byte, trialBytes)
	_, _ = rand.Read(data) // it never fails
	return data
}

func compareTrial(got, want []byte) error {
	if !bytes.Equal(got, want) {
		return errors.New("the bytes that came back are not those that were sent")
	}
	return nil
}

// withTrialFile calls use with the name of a new file that holds data.
func withTrialFile(data []byte, use func(name string) error) error {
	f, err := os.CreateTemp(".", "penstock-trial-")
	if err != nil {
		return err
	}
	if _, err = f.Write(data); err == nil {
		err = use(f.Name())
	}
	return errors.Join(err, f.Close(), os.Remove(f.Name()))
}

func tryEngine(engine aio.Engine) func(context.Context, *report.Answer) error {
	return func(_ context.Context, a *report.Answer) error {
		h, err := aio.New(aio.Config{Engine: engine})
		if err != nil {
			return err
		}
		err = withTrialFile(nil, func(name string) error { return writeAndReadBack(h, name) })
		a.Detail = "wrote a file and read it back"
		return errors.Join(err, h.Close())
	}
}

func writeAndReadBack(h *aio.Handle, name string) (err error) {
	f, err := h.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, f.Close()) }()
	want, got := trialData(), make([]byte, trialBytes)
	if _, err := f.WriteAt(want, 0); err != nil {
		return err
	}
	if _, err := f.ReadAt(got, 0); err != nil {
		return err
	}
	return compareTrial(got, want)
}

// throughGPU has fill put want into device memory, and checks what arrived.
func throughGPU(cfg gds.Config, want []byte, fill func(h *gds.Handle, dst *gds.Buffer) error) (err error) {
	h, err := gds.New(cfg)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, h.Close()) }()
	buffer, err := h.Alloc(int64(len(want)))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, buffer.Free()) }()
	got := make([]byte, len(want))
	if err := fill(h, buffer); err != nil {
		return err
	}
	if err := buffer.CopyTo(got); err != nil {
		return err
	}
	return compareTrial(got, want)
}

func tryCUDA(_ context.Context, a *report.Answer) error {
	a.Detail = "copied to GPU 0 and back"
	data := trialData()
	return throughGPU(gds.Config{Mode: gds.ModeStaged}, data, func(_ *gds.Handle, dst *gds.Buffer) error {
		return dst.CopyFrom(data)
	})
}

// readToGPU reads the start of a file, which should be want, and returns the route.
func readToGPU(ctx context.Context, cfg gds.Config, name string, want []byte) (route gds.Route, err error) {
	err = throughGPU(cfg, want, func(h *gds.Handle, dst *gds.Buffer) error {
		f, err := h.Open(name)
		if err != nil {
			return err
		}
		request := f.StartRead(ctx, dst, 0)
		_, err = request.Wait()
		route = request.Route()
		return errors.Join(err, f.Close())
	})
	return route, err
}

func tryCuFile(ctx context.Context, a *report.Answer) error {
	data := trialData()
	return withTrialFile(data, func(name string) error {
		route, err := readToGPU(ctx, gds.Config{Mode: gds.ModeCuFile}, name, data)
		if err == nil && route.Path() == gds.PathStaged {
			err = errors.New("the read was staged instead of going through cuFile")
		}
		a.Detail = fmt.Sprintf("read a file in %s to GPU 0: %s", os.TempDir(), route.Path())
		a.Transfer = &report.Transfer{Route: string(route.Path())}
		return err
	})
}
