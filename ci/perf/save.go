package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"time"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/safetensors"
)

func planSave(ctx context.Context, p *plan) error {
	c, m, err := p.withModel(ctx, "saved", loadFile)
	if err != nil {
		return err
	}
	p.title, p.rounds = "Save from the GPU, synced, "+m.String(), p.diskRounds
	n, to := m.bytes(whole), filepath.Join(m.Dir, "copy")
	p.before = func(ctx context.Context) error {
		// The sync keeps the freeing of the last copy's blocks out of the next trial.
		return errors.Join(os.RemoveAll(to), os.Mkdir(to, 0o755), m.files[0].Overwrite(m.headers[0]), m.warm(ctx))
	}
	p.cleanup.add(func() error { return os.RemoveAll(to) })
	pinned, err := c.handle.AllocHost(n)
	if err != nil {
		return err
	}
	p.cleanup.add(pinned.Free)

	// save reads the copy back. With a snapshot, it wipes the sources as soon as they are released.
	save := func(ctx context.Context, opts *safetensors.SaveOptions) (u usage, released time.Duration, err error) {
		src, err := safetensors.Load(ctx, c.handle, m.Dir, nil)
		if err != nil {
			return u, 0, err
		}
		u, err = c.withNewHandle(func(h *gds.Handle) (_ string, err error) {
			start := time.Now()
			saving := safetensors.StartSave(ctx, h, to, src.Tensors, opts)
			<-saving.Released()
			if released = time.Since(start); opts != nil {
				err = c.verifyTensors(ctx, m, whole, src.Tensors...)
			}
			return "", errors.Join(err, saving.Wait())
		})
		if opts == nil {
			err = errors.Join(err, c.verifyTensors(ctx, m, whole, src.Tensors...))
		}
		if err := errors.Join(err, src.Free()); err != nil {
			return u, 0, err
		}
		saved := *m
		saved.Dir = to
		_, err = c.loadingShare(&saved, whole)(ctx)
		return u, released, err
	}
	mine := p.addLoader(&row{Name: "Penstock", Role: ours, Unit: gbps, cold: true}, n, func(ctx context.Context) (usage, error) {
		u, _, err := save(ctx, nil)
		return u, err
	})
	theirs := p.addLoader(&row{Name: "save_file and fsync", Role: peer, Unit: gbps, cold: true}, n,
		p.asking(loadFile, job{model: m, SaveTo: filepath.Join(to, "model.safetensors")}))
	held := &row{Name: "Penstock, through a snapshot: until Released", Role: ours, Unit: milliseconds, cold: true}
	p.add(held, func(ctx context.Context) (float64, error) {
		clear(pinned.Bytes()) // or an earlier snapshot would pass for this one
		_, released, err := save(ctx, &safetensors.SaveOptions{Snapshot: pinned})
		return millis(released), err
	})
	p.want(
		ratioAtLeast(p.title, mine, 2, "save_file and fsync", theirs),
		goal{work: p.title, text: "none; the time until a snapshot releases its sources", row: held},
	)
	return nil
}
