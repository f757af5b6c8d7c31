package main

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"
	"syscall"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/tool/report"
)

// tryRead reads the start of a file as a program with the default settings would if it were not cached: to GPU 0, or
// to host memory if there is none.
func tryRead(name string) func(context.Context, *report.Answer) error {
	return func(ctx context.Context, a *report.Answer) error {
		want, err := readStart(name)
		if err != nil {
			return err
		}
		cfg := aio.Config{Cache: aio.CacheDirect}
		onHost, err := readToHost(ctx, cfg, name, want)
		t := &report.Transfer{Route: "host", Direct: new(err == nil)}
		if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, syscall.EINVAL) {
			cfg.Cache = aio.CacheAuto
			onHost, err = readToHost(ctx, cfg, name, want)
		}
		if err != nil {
			return err
		}
		a.Transfer = t
		route, err := readToGPU(ctx, gds.Config{IO: cfg}, name, want)
		if errors.Is(err, errors.ErrUnsupported) {
			t.Detail, t.Reason = "to host memory, "+onHost.String(), "no GPU is usable"
			return nil
		}
		t.Route, t.Detail = string(route.Path()), "to GPU 0, "+route.String()
		if len(route.Fallbacks) > 0 {
			var why report.Answer
			why.Explain(errors.New(route.Fallbacks[0].Detail), "")
			t.Reason, t.Remedy = why.Reason, why.Remedy
			// Package gds has one reason for "no DMA" and "no evidence of it", and names this setting for the second.
			t.Unproven = strings.Contains(why.Remedy, "allow_compat_mode")
		}
		return err
	}
}

func readStart(name string) ([]byte, error) {
	f, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	data := make([]byte, report.SampleBytes)
	_, err = io.ReadFull(f, data)
	return data, errors.Join(err, f.Close())
}

func readToHost(ctx context.Context, cfg aio.Config, name string, want []byte) (_ aio.Route, err error) {
	h, err := aio.New(cfg)
	if err != nil {
		return aio.Route{}, err
	}
	defer func() { err = errors.Join(err, h.Close()) }() // which closes the file too
	f, err := h.Open(name)
	if err != nil {
		return aio.Route{}, err
	}
	got := make([]byte, len(want))
	request := f.StartRead(ctx, got, 0)
	if _, err := request.Wait(); err != nil {
		return aio.Route{}, err
	}
	return request.Route(), compareTrial(got, want)
}
