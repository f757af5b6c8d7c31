package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// saveTrial warms up on a few tensors, as a whole save takes seconds.
func (r *rig) saveTrial(save func(ctx context.Context, m *model, to string) (measure.Rate, error)) measure.Trial {
	tensors := 4
	return func(ctx context.Context) (measure.Rate, error) {
		m, to := r.large.first(tensors), filepath.Join(r.dir, "saved.safetensors")
		tensors = largeTensors / 2
		rate, err := save(ctx, m, to)
		// The sync keeps the freeing of the blocks out of the next trial.
		return rate, errors.Join(err, os.RemoveAll(to), syncFolder(r.dir))
	}
}

func syncFolder(dir string) error {
	f, err := os.Open(dir)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

func (r *rig) source(ctx context.Context, m *model) (*safetensors.Model, error) {
	end := tensorName(m.tensors)
	return safetensors.Load(ctx, r.keeper, m.Name(), &safetensors.LoadOptions{Filter: func(t safetensors.Info) bool { return t.Name < end }})
}

func (r *rig) verifySaved(ctx context.Context, path string, want *model) error {
	got, err := safetensors.Load(ctx, r.keeper, path, nil)
	if err != nil {
		return err
	}
	return r.verify(ctx, got, want)
}

func (r *rig) save(ctx context.Context) (result, error) {
	method := fmt.Sprintf("%s, from the GPU to a new file, synced and then read back. Counts gds.New and Close", r.large.first(largeTensors/2))
	return r.compare(ctx, method, r.saveTrial(r.saveOnce), 2, "save_file and fsync",
		r.saveTrial(func(_ context.Context, m *model, to string) (measure.Rate, error) { return r.askPython(m, to) }))
}

func (r *rig) saveOnce(ctx context.Context, m *model, to string) (measure.Rate, error) {
	src, err := r.source(ctx, m)
	if err != nil {
		return 0, err
	}
	elapsed, err := measure.Time(func() error {
		h, err := gds.New(gds.Config{})
		if err != nil {
			return err
		}
		return errors.Join(safetensors.Save(ctx, h, to, src.Tensors, nil), h.Close())
	})
	if err := errors.Join(err, r.wipe(src), src.Free()); err != nil {
		return 0, err
	}
	return measure.RateOf(m.bytes(), elapsed), r.verifySaved(ctx, to, m)
}

func (r *rig) snapshot(ctx context.Context) (result, error) {
	m := r.large.first(largeTensors / 2)
	pinned, err := r.keeper.AllocHost(m.bytes())
	if err != nil {
		return result{}, err
	}
	var done int
	out := measure.Interleave(ctx, r.rounds, []measure.Trial{func(ctx context.Context) (measure.Rate, error) {
		done++
		elapsed, err := r.release(ctx, m, pinned, done > r.rounds)
		return measure.RateOf(m.bytes(), elapsed), err
	}})[0]
	var waits measure.Samples
	for _, rate := range out.Samples {
		waits = append(waits, measure.Rate(m.bytes())/1e6/rate)
	}
	return result{
		Method: fmt.Sprintf("%s, with the snapshot already pinned. The sources are wiped on release. The last save is read back; the others are cancelled", m),
		Target: "the time to Released, stated", Verdict: stated,
		Rows: []row{newRow("Released after", "ms", waits), newRow("which is", "GB/s", out.Samples)},
	}, errors.Join(out.Err, pinned.Free())
}

// release returns how long a save through a snapshot held its sources.
func (r *rig) release(ctx context.Context, m *model, pinned *gds.HostBuffer, finish bool) (time.Duration, error) {
	src, err := r.source(ctx, m)
	if err != nil {
		return 0, err
	}
	if finish {
		clear(pinned.Bytes()) // or an earlier snapshot would pass for this one
	}
	to := filepath.Join(r.dir, "snapshot.safetensors")
	saveCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	start := time.Now()
	saving := safetensors.StartSave(saveCtx, r.keeper, to, src.Tensors, &safetensors.SaveOptions{Snapshot: pinned})
	<-saving.Released()
	elapsed := time.Since(start)
	if !finish {
		cancel()
	}
	wipeErr := errors.Join(r.wipe(src), src.Free())
	if err = saving.Wait(); finish && err == nil {
		err = r.verifySaved(ctx, to, m)
	} else if !finish && errors.Is(err, context.Canceled) {
		err = nil
	}
	return elapsed, errors.Join(err, wipeErr, os.RemoveAll(to))
}
