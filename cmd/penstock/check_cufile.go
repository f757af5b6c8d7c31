package main

import (
	"context"
	"errors"
	"io"
	"syscall"

	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/tool/report"
	"github.com/penstock-go/penstock/probe"
)

// codeBadSettings is how cuFile 1.7 to 1.17 refuse cufile.json: with an errno in place of a code of their own.
const codeBadSettings = cufile.Code(syscall.EINVAL)

// askCuFileSettings opens libcufile to learn what it makes of cufile.json. It says on standard error what it dislikes.
func askCuFileSettings(parent io.Writer) func(context.Context, *report.Answer) error {
	return func(_ context.Context, a *report.Answer) error {
		lib, err := gpu.LoadCuFile()
		if err != nil {
			return err
		}
		a.Library = &probe.Find{Path: lib.Path()}
		if version, err := lib.Version(); err == nil {
			a.Library.Version = version.String()
		}
		// This much outlives a library that hangs on opening.
		if err := a.Send(parent); err != nil {
			return err
		}
		return openForSettings(lib, a)
	}
}

func openForSettings(lib cufile.Library, a *report.Answer) error {
	switch err := lib.Open(); {
	case errors.Is(err, codeBadSettings):
		a.Settings = &report.LibrarySettings{}
		return nil
	case err != nil:
		return err
	}
	// An old library has no call for these, and then they stay unknown.
	parameter := func(p cufile.BoolParam) *bool {
		if on, err := lib.BoolParameter(p); err == nil {
			return &on
		}
		return nil
	}
	a.Settings = &report.LibrarySettings{Accepted: true, P2PDMA: parameter(cufile.ParamUseP2P), ForceCompat: parameter(cufile.ParamForceCompat)}
	if properties, err := lib.Properties(); err == nil {
		a.Settings.AllowCompat = &properties.AllowCompat
	}
	return lib.Close()
}
