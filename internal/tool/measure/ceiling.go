package measure

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"
	"unsafe"
)

var (
	cacheShapes = []Shape{{16, 256 << 10}, {16, 1 << 20}, {16, 2 << 20}}
	diskShapes  = []Shape{{16, 4 << 20}, {64, 1 << 20}, {8, 1 << 20}}
)

const (
	// directAlignment suits every device that O_DIRECT works on.
	directAlignment = 64 << 10
	// Each shape is tried this many times, unless that much time has passed.
	choiceRounds, choiceTime = 3, 5 * time.Second
)

// A Ceiling measures what plain threads get out of the machine, with nothing done to the bytes.
// Its first Run tries several shapes, so treat that as a warm-up. Later ones use the fastest.
type Ceiling struct {
	size       int64
	trialBytes int64 // how much one try of a shape moves
	shapes     []Shape
	scratch    []byte
	pass       func(ctx context.Context, shape Shape, start, end int64) (time.Duration, error)
}

// CachedRead is 16 threads that read f from the page cache, each into one buffer that it reuses.
// The caller warms f.
func CachedRead(f *File) *Ceiling {
	c := newCeiling(f.Size, f.Size, cacheShapes)
	c.pass = func(ctx context.Context, shape Shape, start, end int64) (time.Duration, error) {
		return Time(func() error { return shape.each(ctx, c.scratch, start, end, readFrom(f.file)) })
	}
	return c
}

// DirectRead reads f from its disk with O_DIRECT.
func DirectRead(f *File) *Ceiling {
	c := newDiskCeiling(f.Size)
	c.pass = func(ctx context.Context, shape Shape, start, end int64) (time.Duration, error) {
		file, err := openDirect(f.Name(), os.O_RDONLY)
		if err != nil {
			return 0, err
		}
		elapsed, err := Time(func() error { return shape.each(ctx, c.scratch, start, end, readFrom(file)) })
		return elapsed, errors.Join(err, file.Close())
	}
	return c
}

// DirectWrite writes size bytes to a new file in dir with O_DIRECT, and syncs it. Each run removes its file.
func DirectWrite(dir string, size int64) *Ceiling {
	c := newDiskCeiling(size)
	c.pass = func(ctx context.Context, shape Shape, start, end int64) (time.Duration, error) {
		// Some file systems let only one write at a time make a file longer.
		reserved, err := reserve(dir, end-start, false)
		if err != nil {
			return 0, err
		}
		file, err := openDirect(reserved.Name(), os.O_WRONLY)
		if err != nil {
			return 0, errors.Join(err, discard(reserved))
		}
		elapsed, err := Time(func() error {
			return errors.Join(shape.each(ctx, c.scratch, 0, end-start, func(buf []byte, off int64) error {
				_, err := file.WriteAt(buf, off)
				return err
			}), file.Sync())
		})
		return elapsed, errors.Join(err, file.Close(), discard(reserved))
	}
	return c
}

// newDiskCeiling gives each shape its own part of the file to try, as a whole pass takes seconds.
func newDiskCeiling(size int64) *Ceiling {
	const mask = directAlignment - 1
	return newCeiling(size&^mask, (size/int64(len(diskShapes)))&^mask, diskShapes)
}

func newCeiling(size, trialBytes int64, shapes []Shape) *Ceiling {
	const hugePage = 2 << 20
	var need int64
	for _, shape := range shapes {
		need = max(need, shape.bufferBytes())
	}
	raw := make([]byte, need+hugePage)
	scratch := raw[-uintptr(unsafe.Pointer(&raw[0]))%hugePage:][:need]
	preferHugePages(scratch)
	// This takes the page faults now, and gives a write something that does not compress.
	Pattern(0).Fill(scratch, 0)
	return &Ceiling{size: size, trialBytes: trialBytes, shapes: shapes, scratch: scratch}
}

// Run measures once.
func (c *Ceiling) Run(ctx context.Context) (Rate, error) {
	if len(c.shapes) > 1 {
		return c.chooseShape(ctx)
	}
	elapsed, err := c.pass(ctx, c.Shape(), 0, c.size)
	return RateOf(c.size, elapsed), err
}

// Shape returns the shape that the first Run chose.
func (c *Ceiling) Shape() Shape { return c.shapes[0] }

func (c *Ceiling) chooseShape(ctx context.Context) (Rate, error) {
	if c.trialBytes <= 0 {
		return 0, fmt.Errorf("too small to measure: direct I/O needs at least %d bytes", len(c.shapes)*directAlignment)
	}
	// A disk's speed wanders by more than its shapes differ, so one try of each may crown the wrong one.
	rates, began := make([]Samples, len(c.shapes)), time.Now()
	for round := 0; round < choiceRounds && (round == 0 || time.Since(began) < choiceTime); round++ {
		for i, shape := range c.shapes {
			start := int64((i+round)%len(c.shapes)) * c.trialBytes % c.size
			elapsed, err := c.pass(ctx, shape, start, start+c.trialBytes)
			if err != nil {
				return 0, err
			}
			rates[i] = append(rates[i], RateOf(c.trialBytes, elapsed))
		}
	}
	best := 0
	for i := range rates {
		if rates[i].Median() > rates[best].Median() {
			best = i
		}
	}
	c.shapes = []Shape{c.shapes[best]}
	return rates[best].Median(), nil
}
