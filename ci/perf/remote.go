package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/tool/minio"
	"github.com/penstock-go/penstock/remote"
	"github.com/penstock-go/penstock/remote/s3"
)

type remoteFS interface {
	fs.FS
	Close() error
}

// loadingFrom has default settings. Opening, connecting and the headers are all within its time.
func (c *card) loadingFrom(open func(context.Context) (remoteFS, string, error)) modelLoader {
	return func(ctx context.Context, opts *safetensors.LoadOptions) (got *safetensors.Model, u usage, err error) {
		u, err = c.withNewHandle(func(h *gds.Handle) (string, error) {
			fsys, name, err := open(ctx)
			if err != nil {
				return "", err
			}
			if got, err = safetensors.LoadFS(ctx, h, fsys, name, opts); err != nil {
				return "", errors.Join(err, fsys.Close())
			}
			return got.Route.String(), fsys.Close()
		})
		return got, u, err
	}
}

func (c *card) loadingURL(url string, trust *tls.Config) modelLoader {
	return c.loadingFrom(func(ctx context.Context) (remoteFS, string, error) {
		return remote.Open(ctx, url, &remote.Options{TLS: trust})
	})
}

func (c *card) verified(m *model, load modelLoader) loader {
	return func(ctx context.Context) (usage, error) {
		got, u, err := load(ctx, nil)
		if err != nil {
			return u, err
		}
		return u, c.verifyModel(ctx, m, whole, got)
	}
}

// withServer serves the dense model from the page cache.
func (p *plan) withServer(ctx context.Context) (*card, *model, *server, error) {
	c, m, err := p.withModel(ctx, "dense")
	if err != nil {
		return nil, nil, nil, err
	}
	p.rounds = p.diskRounds
	s, err := p.startServer(ctx, m)
	return c, m, s, err
}

func (m *model) loopOver(folder string, trust *tls.Config) bareLoop {
	l := bareLoop{model: m, tls: trust}
	for i := range m.sizes {
		l.urls = append(l.urls, folder+m.shardName(i))
	}
	return l
}

// coldSpeed is for a load that makes its own handle and connections each time.
func coldSpeed(who role, name string) *row {
	return &row{Name: name, Role: who, Unit: gbps, cold: true}
}

func planNearServer(secure bool) func(context.Context, *plan) error {
	return func(ctx context.Context, p *plan) error {
		c, m, s, err := p.withServer(ctx)
		if err != nil {
			return err
		}
		trust, err := s.trust()
		protocol, folder := "HTTP", s.folder(near)
		if secure {
			protocol, folder = "TLS", s.Secure+"/"+string(near)+"/"
		}
		p.title = fmt.Sprintf("Dense model over %s, %s", protocol, m)
		bare := p.addBareLoop(c, m.loopOver(folder, trust), nearShapes)
		all := p.addLoader(coldSpeed(ours, "Penstock"), m.bytes(whole), c.verified(m, c.loadingURL(folder, trust)))
		p.want(ratioAtLeast(p.title, all, 0.85, "a bare loop", bare))
		return err
	}
}

func planFarServer(ctx context.Context, p *plan) error {
	c, m, s, err := p.withServer(ctx)
	if err != nil {
		return err
	}
	p.title = "Dense model from a server with 30 ms of delay and 90 MB/s a connection"
	p.addBareLoop(c, m.loopOver(s.folder(far), nil), farShapes)
	add := func(name string, how manner) (rate, took *row) {
		rate = coldSpeed(ours, name)
		took = rate.beside("time", seconds)
		load := c.verified(m, c.loadingURL(s.folder(how), nil))
		p.addMany(func(ctx context.Context) ([]float64, error) {
			_, beforeErr := s.served()
			u, err := load(ctx)
			did, afterErr := s.served()
			rate.Note = fmt.Sprintf("%d requests, %d faults", did.Requests, did.Faults)
			return []float64{float64(m.bytes(whole)) / 1e9 / u.Seconds, u.Seconds}, errors.Join(beforeErr, err, afterErr)
		}, rate, took)
		return rate, took
	}
	clean, cleanTime := add("Penstock", far)
	_, failingTime := add("Penstock, one request in twenty fails", failing)
	_, stallingTime := add("Penstock, one request in twenty stalls for 10 s", stalling)
	const bound = "at most 1.5x the clean time"
	p.want(
		goal{work: p.title, text: "5 GB/s with default settings", row: clean, holds: atLeast(5)},
		goal{work: "The same, and one request in twenty fails", text: bound, row: failingTime, lowestOf: []*row{cleanTime}, holds: atMost(1.5)},
		goal{work: "The same, and one request in twenty stalls", text: bound, row: stallingTime, lowestOf: []*row{cleanTime}, holds: atMost(1.5)},
	)
	return nil
}

func planRemoteRank(ctx context.Context, p *plan) error {
	c, m, s, err := p.withServer(ctx)
	if err != nil {
		return err
	}
	p.title = "One rank of eight over HTTP, cut by rows"
	m, opts := oneRank.cutByRows(*m)
	rate := coldSpeed(ours, "Penstock")
	fetched := rate.beside("bytes fetched over its own", number)
	p.addMany(func(ctx context.Context) ([]float64, error) {
		got, u, err := c.loadingURL(s.folder(near), nil)(ctx, opts)
		if err != nil {
			return nil, err
		}
		err = c.verifyModel(ctx, m, oneRank, got)
		did, askErr := s.served()
		rate.Note = fmt.Sprintf("%d requests", did.Requests)
		own := float64(m.bytes(oneRank))
		return []float64{own / 1e9 / u.Seconds, float64(did.Bytes) / own}, errors.Join(err, askErr)
	}, rate, fetched)
	p.want(goal{work: p.title, text: "at most 1.1x its own bytes are fetched", row: fetched, holds: atMost(1.1)})
	return nil
}

func planRemoteMemory(ctx context.Context, p *plan) error {
	c, m, s, err := p.withServer(ctx)
	if err != nil {
		return err
	}
	p.title = "A whole model against four of its layers, over HTTP"
	p.addMemoryRows(c, m, c.loadingURL(s.folder(near), nil))
	return nil
}

// scratchInMemory returns a folder under -tmpfs that lasts as long as the group.
func (p *plan) scratchInMemory() (string, error) {
	dir, err := os.MkdirTemp(p.tmpfs, "penstock-")
	p.cleanup.add(func() error { return os.RemoveAll(dir) })
	return dir, err
}

// startMinIO keeps the model in memory, or the disk would be all that is measured.
func (p *plan) startEmptyMinIO(ctx context.Context, program string) (*minio.Server, error) {
	dir, err := p.scratchInMemory()
	if err != nil {
		return nil, err
	}
	store, err := minio.Start(ctx, program, dir)
	if err != nil {
		return nil, err
	}
	p.cleanup.add(func() error {
		store.Stop()
		return nil
	})
	return store, nil
}

func (p *plan) startMinIO(ctx context.Context, program string, m *model) (*minio.Server, error) {
	store, err := p.startEmptyMinIO(ctx, program)
	if err != nil {
		return nil, err
	}
	entries, err := os.ReadDir(m.Dir)
	var uploads errgroup.Group
	for _, entry := range entries {
		uploads.Go(func() error {
			info, infoErr := entry.Info()
			file, err := os.Open(filepath.Join(m.Dir, entry.Name()))
			if err := errors.Join(infoErr, err); err != nil {
				return err
			}
			return errors.Join(store.Put(ctx, "dense/"+entry.Name(), file, info.Size()), file.Close())
		})
	}
	return store, errors.Join(err, uploads.Wait())
}

func planMinIO(ctx context.Context, p *plan) error {
	program, err := minio.Find()
	if err != nil {
		return fmt.Errorf("MinIO is absent. Put it on PATH: %w", err)
	}
	c, m, err := p.withModel(ctx, "dense", loadFile)
	if err != nil {
		return err
	}
	p.title, p.rounds, p.before = "Dense model from MinIO, "+m.String(), p.diskRounds, nil
	store, err := p.startMinIO(ctx, program, m)
	loop := bareLoop{model: m, urls: make([]string, len(m.sizes))}
	for i := 0; i < len(loop.urls) && err == nil; i++ {
		loop.urls[i], err = store.Presign(ctx, "dense/"+m.shardName(i), 24*time.Hour)
	}
	if err != nil {
		return err
	}
	bare := p.addBareLoop(c, loop, nearShapes)
	all := p.addLoader(coldSpeed(ours, "Penstock"), m.bytes(whole), c.verified(m, c.loadingFrom(func(ctx context.Context) (remoteFS, string, error) {
		return s3.Open(ctx, "s3://"+minio.Bucket+"/dense/", &s3.Options{Config: &store.Config})
	})))
	twoSteps := coldSpeed(peer, "Downloaded by the bare loop, then load_file")
	p.add(twoSteps, func(ctx context.Context) (_ float64, err error) {
		dir, err := os.MkdirTemp(p.dir, "penstock-download-")
		if err != nil {
			return 0, err
		}
		defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
		copied, took, err := loop.download(ctx, dir, c.landing)
		if err != nil {
			return 0, err
		}
		u, err := p.ask(ctx, loadFile, job{model: copied}, true)
		twoSteps.Note = fmt.Sprintf("%.2f s into -dir, not synced, and %.2f s", took.Seconds(), u.Seconds)
		return float64(m.bytes(whole)) / 1e9 / (took.Seconds() + u.Seconds), err
	})
	p.want(ratioAtLeast(p.title, all, 0.9, "a bare loop", bare), ratioAtLeast(p.title, all, 3, "a download and load_file", twoSteps))
	return nil
}
