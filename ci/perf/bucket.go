package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/gds/checkpoint"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/tool/minio"
)

func planCheckpointS3(ctx context.Context, p *plan) error {
	program, err := minio.Find()
	if err != nil {
		return fmt.Errorf("MinIO is absent. Put it on PATH: %w", err)
	}
	c, err := p.needCard()
	if err != nil {
		return err
	}
	store, err := p.startEmptyMinIO(ctx, program)
	if err != nil {
		return err
	}
	for name, value := range map[string]string{
		"AWS_ENDPOINT_URL": store.URL, "AWS_REGION": minio.Region, "AWS_ACCESS_KEY_ID": minio.Key, "AWS_SECRET_ACCESS_KEY": minio.Secret,
		"AWS_EC2_METADATA_DISABLED": "true",
	} {
		if err := os.Setenv(name, value); err != nil {
			return err
		}
	}
	// Ranks that are already running would not get those variables.
	stopRanks := func() error {
		delete(p.models, "run")
		return errors.Join(p.stop(savingRanks), p.stop(dcpRanks))
	}
	p.cleanup.add(stopRanks)
	if err := stopRanks(); err != nil {
		return err
	}
	if !p.noPeers {
		p.start(ctx, dcpRanks)
	}
	m := &model{Name: "moe", Shrink: p.shrink, Dir: "s3://" + minio.Bucket + "/run"}
	m.layOut()
	if _, err := p.ask(ctx, savingRanks, job{model: m, Checkpoint: &saveOrder{Prepare: true}}, true); err != nil {
		return err
	}
	p.title, p.rounds = "Four ranks save a checkpoint to MinIO, "+m.String(), p.diskRounds
	n := m.bytes(whole)
	gb := float64(n) / 1e9

	link := p.add(speed(ceiling, "Pinned copy to the host"), func(context.Context) (float64, error) {
		return timed(int64(len(c.landing)), func() error { return c.memory.CopyTo(c.landing) })
	})
	bare := p.add(coldSpeed(ceiling, "A bare loop of part uploads from host memory, without checksums"), func(ctx context.Context) (float64, error) {
		each := min(n/savingWorld, int64(len(c.landing)))
		return timed(savingWorld*each, func() error {
			var uploads errgroup.Group
			for rank := range savingWorld {
				uploads.Go(func() error { return store.Put(ctx, fmt.Sprint("bare/", rank), bytes.NewReader(c.landing), each) })
			}
			return uploads.Wait()
		})
	})
	mine := coldSpeed(ours, "Penstock, through snapshots")
	released := mine.beside("until the last rank is released", gbps)
	p.addMany(func(ctx context.Context) ([]float64, error) {
		u, err := p.ask(ctx, savingRanks, job{model: m, Checkpoint: &saveOrder{Snapshot: true}}, true)
		if err == nil {
			err = c.verifyLatest(ctx, m)
		}
		return []float64{gb / u.Seconds, gb / u.ReleasedSeconds, u.CPUSeconds / gb}, err
	}, mine, released, mine.beside("CPU", cpuPerGB))
	local := *m
	if local.Dir, err = p.scratchInMemory(); err != nil { // for the ranks to meet in
		return err
	}
	theirs := p.addDCP(&local, "PyTorch with s3torchconnector", settings{"s3": 1, "thread_count": 1}, settings{"s3": 1, "thread_count": 4})
	p.want(
		ratioAtLeast(p.title, mine, 0.9, "a bare loop", bare),
		ratioAtLeast(p.title, mine, 1, "PyTorch with s3torchconnector", theirs),
		ratioAtLeast(p.title+": four snapshots on one GPU", released, 0.85, "the link", link),
	)
	return nil
}

func (c *card) verifyLatest(ctx context.Context, m *model) error {
	latest, err := checkpoint.Latest(ctx, m.Dir)
	if err != nil {
		return err
	}
	got, err := safetensors.Load(ctx, c.handle, latest.Path, nil)
	if err != nil {
		return err
	}
	return c.verifyModel(ctx, m, whole, got)
}
