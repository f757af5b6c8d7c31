package main

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"sync"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/ci/internal/program"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/tool/measure"
	"github.com/penstock-go/penstock/remote"
)

var hfProgram = program.Program{Name: "hf", Variable: "PENSTOCK_HF"}

// withHub serves the dense model from the page cache, as the Hub's only repository. It needs no GPU.
func (p *plan) withHub(ctx context.Context) (*model, *server, error) {
	m, err := p.needModel(ctx, "dense")
	if err != nil {
		return nil, nil, err
	}
	p.rounds = p.diskRounds
	s, err := p.startServer(ctx, m)
	if err != nil {
		return nil, nil, err
	}
	resp, err := http.Get(s.Plain + "/api/models/" + hubRepo + "/tree/main") // which has the files hashed
	if err != nil {
		return nil, nil, err
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return m, s, errors.Join(err, resp.Body.Close())
}

// planHubLoad measures what the Hub's SHA-256 costs a load.
func planHubLoad(onGPU bool) func(context.Context, *plan) error {
	return func(ctx context.Context, p *plan) error {
		var c *card
		m, s, err := p.withHub(ctx)
		if p.title = "Dense model from the Hub's stand-in to the host"; err == nil && onGPU {
			p.title = "Dense model from the Hub's stand-in to the GPU"
			c, err = p.needCard()
		}
		if err != nil {
			return err
		}
		p.title += ", " + m.String()
		load := func(ctx context.Context, h weights.Handle, verify weights.Verify) (got *weights.Model, err error) {
			fsys, name, err := remote.Open(ctx, "hf://"+hubRepo, &remote.Options{Endpoint: s.Plain, Token: "none", CacheDir: os.DevNull})
			if err != nil {
				return nil, err
			}
			if got, err = weights.Load(ctx, h, name, &weights.LoadOptions{FS: fsys, Verify: verify}); err == nil && verify == weights.VerifyAuto && got.Unverified > 0 {
				err = errors.Join(fmt.Errorf("%d bytes went unverified", got.Unverified), got.Free())
			}
			return got, errors.Join(err, fsys.Close())
		}
		add := func(who role, name string, verify weights.Verify) *row {
			return p.add(coldSpeed(who, name), func(ctx context.Context) (rate float64, err error) {
				var got *weights.Model
				if c != nil {
					u, err := c.withNewHandle(func(h *gds.Handle) (_ string, err error) {
						got, err = load(ctx, h, verify)
						return "", err
					})
					if err != nil {
						return 0, err
					}
					return float64(m.bytes(whole)) / 1e9 / u.Seconds, c.verifyModel(ctx, m, whole, got)
				}
				h, err := aio.New(aio.Config{})
				if err != nil {
					return 0, err
				}
				runtime.GC() // of the last load's tensors
				rate, err = timed(m.bytes(whole), func() (err error) {
					got, err = load(ctx, h, verify)
					return err
				})
				if err = errors.Join(err, h.Close()); err != nil {
					return 0, err
				}
				return rate, m.verifyOnHost(got)
			})
		}
		verified, unverified := add(ours, "Penstock, verified", weights.VerifyAuto), add(ceiling, "Penstock with VerifyNone", weights.VerifyNone)
		hashing := p.add(coldSpeed(ceiling, "SHA-256 on four goroutines"), func(context.Context) (float64, error) { return hashRate(m.bytes(whole)) })
		p.want(goal{
			work: p.title, text: "0.9x the lower of the unverified load and SHA-256 on four cores",
			row: verified, lowestOf: []*row{unverified, hashing}, holds: atLeast(0.9),
		})
		return nil
	}
}

func hashRate(total int64) (float64, error) {
	const cores = 4
	block := bytes.Repeat([]byte{1}, 1<<20)
	blocks := total/cores/int64(len(block)) + 1
	return timed(cores*blocks*int64(len(block)), func() error {
		var hashing sync.WaitGroup
		for range cores {
			hashing.Go(func() {
				sum := sha256.New()
				for range blocks {
					sum.Write(block)
				}
			})
		}
		hashing.Wait()
		return nil
	})
}

// verifyOnHost checks every byte, and wipes it so that it cannot pass for that of the next load.
func (m *model) verifyOnHost(got *weights.Model) error {
	want := make([]byte, 1<<20)
	for _, t := range got.Tensors {
		source := m.tensors[t.Name]
		for at := 0; at < len(t.Host); at += len(want) {
			part := t.Host[at:min(at+len(want), len(t.Host))]
			if measure.Pattern(source.shard).Fill(want[:len(part)], source.off+int64(at)); !bytes.Equal(part, want[:len(part)]) {
				return fmt.Errorf("wrong data in %s, in the %d bytes at %d", t.Name, len(part), at)
			}
		}
		clear(t.Host)
	}
	return m.checkCount(len(got.Tensors))
}

func planPull(ctx context.Context, p *plan) error {
	m, s, err := p.withHub(ctx)
	if err != nil {
		return err
	}
	p.title = "Pull of the dense model from loopback, " + m.String()
	n := m.bytes(whole)
	// intoNewCache times a download, and loads what it has left.
	intoNewCache := func(download func(ctx context.Context, cache string) error) trial {
		return func(ctx context.Context) (rate float64, err error) {
			cache, err := os.MkdirTemp(p.dir, "penstock-pull-")
			if err != nil {
				return 0, err
			}
			defer func() { err = errors.Join(err, os.RemoveAll(cache)) }()
			if rate, err = timed(n, func() error { return download(ctx, cache) }); err != nil {
				return 0, err
			}
			return rate, m.eachShard(func(i int, _ *measure.File) error {
				snapshot := filepath.Join(cache, "models--perf--dense/snapshots", hubCommit, m.shardName(i))
				blob, linkErr := os.Readlink(snapshot)
				sum, _, err := hashFile(snapshot)
				if err = errors.Join(linkErr, err); err == nil && sum != filepath.Base(blob) {
					err = fmt.Errorf("wrong data in %s", m.shardName(i))
				}
				return err
			})
		}
	}
	mine := p.add(coldSpeed(ours, "Penstock, verified and synced"), intoNewCache(func(ctx context.Context, cache string) error {
		_, err := remote.Pull(ctx, "hf://"+hubRepo, "", &remote.PullOptions{Options: remote.Options{Endpoint: s.Plain, Token: "none", CacheDir: cache}})
		return err
	}))
	theirs := p.add(coldSpeed(peer, "hf download, neither verified nor synced"), intoNewCache(func(ctx context.Context, cache string) error {
		cmd, err := hfProgram.Command(ctx, "download", hubRepo, "--cache-dir", cache, "--quiet")
		if err != nil {
			return err
		}
		cmd.Env = append(cmd.Env, "HF_ENDPOINT="+s.Plain, "HF_HOME="+cache, "HF_HUB_DISABLE_IMPLICIT_TOKEN=1", "HF_HUB_DISABLE_TELEMETRY=1", "HF_HUB_DISABLE_UPDATE_CHECK=1")
		if said, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("hf: %w: %s", err, program.Ending(string(said)))
		}
		return nil
	}))
	h, buf, err := p.hostBuffer(min(n, 1<<30) &^ (64<<10 - 1))
	if err != nil {
		return err
	}
	writtenPattern.Fill(buf, 0)
	disk := p.add(coldSpeed(ceiling, "The disk, written from memory and synced"), func(ctx context.Context) (float64, error) {
		writes := n / int64(len(buf))
		return p.withNewFile(func(file *os.File) (float64, error) {
			return timed(writes*int64(len(buf)), func() error {
				f, err := h.Create(file.Name())
				if err != nil {
					return err
				}
				for i := int64(0); i < writes && err == nil; i++ {
					_, err = f.StartWrite(ctx, buf, i*int64(len(buf))).Wait()
				}
				return errors.Join(err, f.Sync(), f.Close())
			})
		})
	})
	p.want(ratioAtLeast(p.title, mine, 0.9, "the disk", disk), ratioAtLeast(p.title, mine, 1, "hf download", theirs))
	return nil
}
