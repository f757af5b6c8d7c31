package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// A loopShape is a setting of the bare loop.
type loopShape struct {
	connections             int
	rangeBytes, bufferBytes int64
}

func (s loopShape) String() string {
	return fmt.Sprintf("%d connections, ranges of %s, buffers of %s", s.connections, sizeText(s.rangeBytes), sizeText(s.bufferBytes))
}

var (
	nearShapes = []loopShape{{16, 32 << 20, 1 << 20}, {8, 32 << 20, 2 << 20}, {16, 32 << 20, 4 << 20}, {32, 16 << 20, 1 << 20}}
	farShapes  = []loopShape{{256, 16 << 20, 512 << 10}}
)

// A bareLoop is ranged GETs of a model's shards, with no header parsed, nothing checked and nothing tried again.
type bareLoop struct {
	model *model
	urls  []string // by shard
	tls   *tls.Config
}

// run has each connection read its ranges into its part of buffers, and hand that to deliver. It gets 1/fraction of each shard.
func (l bareLoop) run(ctx context.Context, s loopShape, buffers []byte, fraction int64, deliver func(shard int, p []byte, off int64) error) error {
	transport := &http.Transport{TLSClientConfig: l.tls, MaxIdleConnsPerHost: s.connections, DisableCompression: true}
	defer transport.CloseIdleConnections()
	bufferBytes := min(s.bufferBytes, int64(len(buffers)/s.connections))
	free := make(chan []byte, s.connections)
	for i := range int64(s.connections) {
		free <- buffers[i*bufferBytes:][:bufferBytes]
	}
	get := func(shard int, off, end int64, buf []byte) error {
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, l.urls[shard], nil)
		if err != nil {
			return err
		}
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", off, end-1))
		resp, err := transport.RoundTrip(req)
		if err != nil {
			return err
		}
		for ; off < end && err == nil; off += bufferBytes {
			part := buf[:min(bufferBytes, end-off)]
			if _, err = io.ReadFull(resp.Body, part); err == nil {
				err = deliver(shard, part, off)
			}
		}
		return errors.Join(err, resp.Body.Close())
	}
	var gets errgroup.Group
	// The shards take turns, as the writes of a download to one file would wait for each other.
	for off := int64(0); off < slices.Max(l.model.sizes); off += s.rangeBytes {
		for shard, size := range l.model.sizes {
			size /= fraction
			if off >= size {
				continue
			}
			buf := <-free
			gets.Go(func() error {
				defer func() { free <- buf }()
				return get(shard, off, min(off+s.rangeBytes, size), buf)
			})
		}
	}
	return gets.Wait()
}

// addBareLoop adds the ceiling. Its warm-up tries each shape on a quarter of the model. Its buffers are pinned
// outside the time.
func (p *plan) addBareLoop(c *card, l bareLoop, shapes []loopShape) *row {
	r := speed(ceiling, "Bare loop of ranged GETs")
	r.cold = len(shapes) == 1
	return p.add(r, func(ctx context.Context) (_ float64, err error) {
		var cleanup closers
		defer func() { err = errors.Join(err, cleanup.close()) }()
		shards := make([]*gds.Buffer, len(l.model.sizes))
		var total int64
		began := time.Now()
		for i, size := range l.model.sizes {
			if shards[i], err = c.handle.Alloc(size); err != nil {
				return 0, err
			}
			cleanup.add(shards[i].Free)
			total += size
		}
		deliver := func(shard int, p []byte, off int64) error {
			to, err := shards[shard].Slice(off, int64(len(p)))
			if err != nil {
				return err
			}
			return to.CopyFrom(p)
		}
		if len(shapes) > 1 {
			rates := make([]float64, len(shapes))
			for i := 0; i < len(shapes) && err == nil; i++ {
				rates[i], err = timed(total, func() error { return l.run(ctx, shapes[i], c.landing, 4, deliver) })
			}
			shapes = []loopShape{shapes[slices.Index(rates, slices.Max(rates))]}
			return 0, err
		}
		r.Note = shapes[0].String()
		err = l.run(ctx, shapes[0], c.landing, 1, deliver)
		rate := float64(measure.RateOf(total, time.Since(began)))
		for i := 0; i < len(shards) && err == nil; i++ {
			err = c.verifyShard(ctx, l.model, i, shards[i])
		}
		return rate, err
	})
}

// verifyShard checks what follows the header, and wipes it.
func (c *card) verifyShard(ctx context.Context, m *model, i int, whole *gds.Buffer) error {
	start := int64(len(m.headers[i]))
	data, err := whole.Slice(start, whole.Len()-start)
	if err != nil {
		return err
	}
	err = target.Data{GPU: data}.Scan(ctx, c.landing, func(got []byte, off int64) error { return measure.Pattern(i).Verify(ctx, got, start+off) })
	return errors.Join(err, tile(data, c.zeros))
}

// download writes the shards to dir as fast as the bare loop can, and returns the model that is then there.
func (l bareLoop) download(ctx context.Context, dir string, buffers []byte) (_ *model, took time.Duration, err error) {
	var cleanup closers
	defer func() { err = errors.Join(err, cleanup.close()) }()
	copied, files := *l.model, make([]*os.File, len(l.urls))
	copied.Dir = dir
	for i := range files {
		if files[i], err = os.Create(filepath.Join(dir, copied.shardName(i))); err != nil {
			return nil, 0, err
		}
		cleanup.add(files[i].Close)
	}
	took, err = measure.Time(func() error {
		return l.run(ctx, nearShapes[0], buffers, 1, func(shard int, p []byte, off int64) error {
			_, err := files[shard].WriteAt(p, off)
			return err
		})
	})
	return &copied, took, err
}
