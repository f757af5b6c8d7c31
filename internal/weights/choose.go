package weights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"syscall"

	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/target"
)

// A Tensor is an entry, or a part of one. The options see it before it has Data.
type Tensor struct {
	Entry int // its index in the source's entries
	Name  string
	Shape []int64
	target.Data
	Unverified int64 // bytes that were compared with no checksum
}

// A Part is a tensor to make of an entry.
type Part struct {
	Name   string // the entry's if empty
	Slice  *Slice
	Into   target.Data
	OnHost bool
	More   []Slice
}

// Options are those of the formats' packages, which document them. Any function may be nil.
type Options struct {
	Filter         func(Tensor) bool
	Parts          func(Tensor) ([]Part, error)
	Slice          func(Tensor) (*Slice, error)
	Into           func(Tensor) (target.Data, error)
	OnTensor       func(Tensor) error
	OnProgress     func(done, total int64)
	ReadAheadBytes int64
	Verify         Verify
	OnDamage       func(Tensor, error) error
}

// maxTotalBytes keeps sums of sizes from overflowing. A sparse file or a server can claim any length.
const maxTotalBytes = 1 << 60

// A want is a tensor to load.
type want struct {
	Tensor
	bytes   int64
	onHost  bool
	missing int64 // bytes that have not arrived
}

func (w *want) size() int64 { return w.bytes }

// A choice is all that one load wants, in the order of the source, and what to read for it.
type choice struct {
	to     target.Target
	src    *Source
	opts   *Options
	wants  []want
	spans  []span
	byName map[string]int
	total  int64

	sliced    bool // a want is less than its entry
	scattered bool // the spans are not object by object
}

func choose(ctx context.Context, to target.Target, src *Source, opts *Options) (*choice, error) {
	switch {
	case ctx == nil:
		return nil, nilctx.Err
	case opts.ReadAheadBytes < 0:
		return nil, fmt.Errorf("ReadAheadBytes is %d: %w", opts.ReadAheadBytes, fs.ErrInvalid)
	case opts.Verify < VerifyAuto || opts.Verify > VerifyNone:
		return nil, fmt.Errorf("the option Verify is %d: %w", opts.Verify, fs.ErrInvalid)
	}
	c := &choice{to: to, src: src, opts: opts, wants: make([]want, 0, len(src.Entries)), byName: make(map[string]int, len(src.Entries))}
	c.spans = make([]span, 0, src.likelySpans())
	for i := range src.Entries {
		e := &src.Entries[i]
		if err := c.addEntry(Tensor{Entry: i, Name: e.Name, Shape: e.Shape}); err != nil {
			return nil, fmt.Errorf("tensor %q: %w", Clip(e.Name), err)
		}
	}
	return c, c.checkOverlaps()
}

func (c *choice) addEntry(whole Tensor) (err error) {
	if c.opts.Filter != nil && !c.opts.Filter(whole) {
		return nil
	}
	var parts []Part
	if c.opts.Parts != nil {
		if parts, err = c.opts.Parts(whole); err != nil {
			return err
		}
	}
	if len(parts) == 0 {
		var only Part
		if c.opts.Slice != nil {
			if only.Slice, err = c.opts.Slice(whole); err != nil {
				return err
			}
		}
		return c.addPart(whole, only)
	}
	for _, p := range parts {
		if err := c.addPart(whole, p); err != nil {
			return err
		}
	}
	return nil
}

func (c *choice) addPart(whole Tensor, p Part) (err error) {
	e := &c.src.Entries[whole.Entry]
	w := want{Tensor: whole, onHost: p.OnHost || c.to.GPU == nil}
	w.Name = cmp.Or(p.Name, e.Name)
	if _, taken := c.byName[w.Name]; taken {
		return fmt.Errorf("two tensors would be named %q. Give each part a name of its own: %w", Clip(w.Name), fs.ErrInvalid)
	}
	if err := c.addSpans(&w, e, &p); err != nil {
		return fmt.Errorf("%w: %w", err, fs.ErrInvalid)
	}
	if w.size() > maxTotalBytes-c.total {
		return fmt.Errorf("with it the tensors need more than %s: %w", describeBytes(maxTotalBytes), syscall.ENOMEM)
	}
	w.missing, w.Unverified = w.size(), w.size()
	c.sliced = c.sliced || w.size() < e.Size
	if !p.Into.Given() && c.opts.Into != nil {
		if p.Into, err = c.opts.Into(w.Tensor); err != nil {
			return err
		}
	}
	if p.Into.Given() {
		if err := w.checkMemory(p.Into); err != nil {
			return fmt.Errorf("%w: %w", err, fs.ErrInvalid)
		}
		if w.Data, err = p.Into.Slice(0, w.size()); err != nil {
			return err
		}
	}
	c.byName[w.Name] = len(c.wants)
	c.wants = append(c.wants, w)
	c.total += w.size()
	return nil
}

func (w *want) checkMemory(d target.Data) error {
	switch {
	case d.Len() < w.size():
		return fmt.Errorf("it needs %d bytes, and was given %d", w.size(), d.Len())
	case d.GPU != nil && d.Host != nil:
		return errors.New("it was given both GPU and host memory")
	case d.GPU != nil && w.onHost:
		return errors.New("it goes to the host, and was given GPU memory")
	}
	return nil
}

// checkOverlaps looks at the caller's own memory. CUDA keeps the host's addresses apart from the GPU's.
func (c *choice) checkOverlaps() error {
	type place struct {
		start uintptr
		*want
	}
	var places []place
	for i := range c.wants {
		switch w := &c.wants[i]; {
		case w.Len() == 0:
		case w.GPU != nil:
			places = append(places, place{w.GPU.Ptr(), w})
		default:
			places = append(places, place{hostmem.Address(w.Host), w})
		}
	}
	slices.SortStableFunc(places, func(a, b place) int { return cmp.Compare(a.start, b.start) })
	for i := 1; i < len(places); i++ {
		if a, b := places[i-1], places[i]; a.start+uintptr(a.Len()) > b.start {
			return fmt.Errorf("the memory given for tensor %q overlaps that for %q: %w", Clip(b.Name), Clip(a.Name), fs.ErrInvalid)
		}
	}
	return nil
}

// memoryOf returns the target that allocates for a tensor.
func (c *choice) memoryOf(onHost bool) target.Target {
	if onHost {
		return target.Target{}
	}
	return c.to
}
