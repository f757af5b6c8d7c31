package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/penstock-go/penstock/ci/internal/procfile"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/safetensors"
)

// A usage is what one load or save took of a process.
type usage struct {
	Seconds    float64 `json:"seconds"`
	CPUSeconds float64 `json:"cpu_seconds"`
	DiskBytes  int64   `json:"disk_bytes"`
	Note       string  `json:"note"`
	// Of a checkpoint's save.
	ReleasedSeconds float64 `json:"released_seconds"`
	PeakMiB         float64 `json:"peak_mib"`
}

// withNewHandle meters gds.New and work, which returns a note. Close is not metered.
func (c *card) withNewHandle(work func(h *gds.Handle) (note string, err error)) (usage, error) {
	readBefore, beforeErr := procfile.Bytes("/proc/self/io", "read_bytes")
	cpuBefore, start := cpuTime(), time.Now()
	h, err := gds.New(gds.Config{Device: c.handle.Device().Ordinal, IO: c.settings})
	if err != nil {
		return usage{}, err
	}
	note, err := work(h)
	elapsed, cpu := time.Since(start), cpuTime()-cpuBefore
	read, afterErr := procfile.Bytes("/proc/self/io", "read_bytes")
	return usage{Seconds: elapsed.Seconds(), CPUSeconds: cpu.Seconds(), DiskBytes: read - readBefore, Note: note}, errors.Join(beforeErr, err, afterErr, h.Close())
}

func (c *card) load(ctx context.Context, path string, opts *safetensors.LoadOptions) (got *safetensors.Model, u usage, err error) {
	u, err = c.withNewHandle(func(h *gds.Handle) (_ string, err error) {
		if got, err = safetensors.Load(ctx, h, path, opts); err != nil {
			return "", err
		}
		return got.Route.String(), nil
	})
	return got, u, err
}

// A loader moves a model once, and verifies it.
type loader func(ctx context.Context) (usage, error)

func (c *card) loadingShare(m *model, s share) loader {
	return func(ctx context.Context) (usage, error) {
		got, u, err := c.load(ctx, m.Dir, s.options())
		if err != nil {
			return u, err
		}
		return u, c.verifyModel(ctx, m, s, got)
	}
}

// iterating frees each tensor as it comes, and may verify it first, within the time.
func (c *card) iterating(ctx context.Context, m *model, verify bool) (usage, error) {
	return c.withNewHandle(func(h *gds.Handle) (string, error) {
		var arrived int
		for t, err := range safetensors.Tensors(ctx, h, m.Dir, nil) {
			if err != nil {
				return "", err
			}
			if verify {
				err = c.verifyTensors(ctx, m, whole, t.Tensor)
			}
			if err := errors.Join(err, t.Free()); err != nil {
				return "", err
			}
			arrived++
		}
		return "", m.checkCount(arrived)
	})
}

// addLoader adds rate, which is of n bytes, and a row for the CPU time.
func (p *plan) addLoader(rate *row, n int64, load loader) *row {
	p.addMany(func(ctx context.Context) ([]float64, error) {
		u, err := load(ctx)
		rate.Note = u.Note
		return []float64{float64(n) / 1e9 / u.Seconds, u.CPUSeconds * 1e9 / float64(n)}, err
	}, rate, rate.beside("CPU", cpuPerGB))
	return rate
}

// diskRows are the figures of one uncached pass.
type diskRows struct{ rate, time, read *row }

// addDiskLoader is addLoader for a load that has to fetch about n bytes from the disk.
func (p *plan) addDiskLoader(who role, name string, n int64, load loader) diskRows {
	rate := &row{Name: name, Role: who, Unit: gbps, cold: true}
	rows := diskRows{rate, rate.beside("time", seconds), rate.beside(fmt.Sprintf("disk bytes over %.3g GB", float64(n)/1e9), number)}
	p.addMany(func(ctx context.Context) ([]float64, error) {
		u, err := load(ctx)
		if err == nil && u.DiskBytes < n/worldSize {
			err = errors.New("read_bytes does not count the reads of this file system")
		}
		rate.Note = u.Note
		gb := float64(n) / 1e9
		return []float64{gb / u.Seconds, u.Seconds, float64(u.DiskBytes) / float64(n), u.CPUSeconds / gb}, err
	}, rate, rows.time, rows.read, rate.beside("CPU", cpuPerGB))
	return rows
}
