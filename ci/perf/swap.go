package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// queuedWrites is the number of requests among which the writes are divided, all started at once.
const queuedWrites = 64

// A swapRig reads small blocks while it writes.
type swapRig struct {
	writer, apart target.Target
	from, into    target.Buffer
	blocks        *measure.File
}

func planSwap(memory string, gpu bool) func(context.Context, *plan) error {
	return func(ctx context.Context, p *plan) error {
		p.title, p.rounds = fmt.Sprintf("%s 64 KiB reads behind %s of queued writes", memory, sizeText(p.diskSize)), p.diskRounds
		s, err := p.newSwapRig(ctx, gpu)
		if err != nil {
			return err
		}
		alone := p.add(speed(ours, "Writes alone"), p.writing(p.diskSize, func(ctx context.Context, name string) error {
			return s.write(ctx, name, func(<-chan struct{}) error { return nil })
		}))
		add := func(state string, prepare func(context.Context) error) {
			rate := &row{Name: "Writes beside " + state + " reads", Role: ours, Unit: gbps, cold: true}
			same, apart := rate.beside("a read on their handle", milliseconds), rate.beside("a read on a handle of its own", milliseconds)
			p.addMany(func(ctx context.Context) ([]float64, error) {
				if err := prepare(ctx); err != nil {
					return nil, err
				}
				var waits [2]measure.Samples
				gb, err := p.writing(p.diskSize, func(ctx context.Context, name string) error {
					return s.write(ctx, name, func(done <-chan struct{}) (err error) {
						waits, err = s.read(ctx, done)
						return err
					})
				})(ctx)
				same.Note = fmt.Sprintf("the median of %d", len(waits[0]))
				return []float64{gb, float64(waits[0].Median()), float64(waits[1].Median())}, err
			}, rate, same, apart)
			work := p.title + ", " + state
			p.want(
				goal{work: work, text: "at most 1.5x the time on a handle of its own", row: same, lowestOf: []*row{apart}, holds: atMost(1.5)},
				ratioAtLeast(work, rate, 0.9, "the rate of the writes alone", alone),
			)
		}
		add("cached", s.blocks.Warm)
		add("uncached", func(context.Context) error { return s.blocks.Evict() })
		return nil
	}
}

func (p *plan) newSwapRig(ctx context.Context, gpu bool) (s swapRig, err error) {
	for _, t := range []*target.Target{&s.writer, &s.apart} {
		if *t, err = target.New(gpu, gds.Config{Device: p.device}); err != nil {
			return s, err
		}
		p.cleanup.add(t.Close)
	}
	for b, size := range map[*target.Buffer]int64{&s.from: p.diskSize, &s.into: rangeBytes} {
		if *b, err = s.writer.AllocBuffer(size); err != nil {
			return s, err
		}
		p.cleanup.add(b.Free)
	}
	if s.blocks, err = p.needFile(ctx, &p.onDisk, p.diskSize, 2); err != nil {
		return s, err
	}
	return s, s.from.Fill(ctx, nil, writtenPattern.Fill)
}

// write fills and syncs a file. meanwhile is told when the last request is done.
func (s swapRig) write(ctx context.Context, name string, meanwhile func(done <-chan struct{}) error) error {
	f, err := s.writer.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	var requests []target.Request
	for off, n := int64(0), s.from.Len()/queuedWrites; off < s.from.Len(); off += n {
		part, err := s.from.Slice(off, n)
		if err != nil {
			return errors.Join(err, f.Close())
		}
		requests = append(requests, s.writer.StartWrite(ctx, target.Write{File: f, From: part, Off: off}))
	}
	err = meanwhile(requests[len(requests)-1].Done())
	for _, request := range requests {
		_, writeErr := request.Wait()
		err = errors.Join(err, writeErr)
	}
	return errors.Join(err, f.Sync(), f.Close())
}

// read takes the two handles in turn until done, and returns the milliseconds of each one's reads.
// No block is read twice, so an uncached read stays uncached, and cannot pass on the bytes of the last.
func (s swapRig) read(ctx context.Context, done <-chan struct{}) (waits [2]measure.Samples, err error) {
	targets := [2]target.Target{s.writer, s.apart}
	var files [2]target.File
	for i, t := range targets {
		if files[i], err = t.OpenFile(s.blocks.Name(), os.O_RDONLY, 0); err != nil {
			return waits, err
		}
		defer func() { err = errors.Join(err, files[i].Close()) }()
	}
	window := make([]byte, rangeBytes)
	for turn, off := range shuffled(5, int(s.blocks.Size/rangeBytes), rangeBytes, s.blocks.Size) {
		i, start := turn%2, time.Now()
		read := target.Read{File: files[i], Into: s.into.Data, Rows: aio.Rows{Off: off, Size: rangeBytes, Count: 1}}
		if _, err := targets[i].StartRead(ctx, read).Wait(); err != nil {
			return waits, err
		}
		waits[i] = append(waits[i], measure.Rate(millis(time.Since(start))))
		if err := s.into.Scan(ctx, window, func(got []byte, _ int64) error { return s.blocks.Pattern.Verify(ctx, got, off) }); err != nil {
			return waits, err
		}
		time.Sleep(time.Millisecond)
		select {
		case <-done:
			if i == 1 {
				return waits, nil
			}
		default:
		}
	}
	return waits, nil
}
