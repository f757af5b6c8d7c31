package dsconfig

import (
	"encoding"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/core/hostio"
)

// A Setting is a key of a file, and what it does to a Block.
type Setting struct {
	Key string
	// Field is the same for keys that set the same thing.
	Field string
	set   func(*Block, Value) error
}

var (
	blockSize = number("block_size", "BlockSize", func(v Value) (int64, error) { return ParseSize(v.text()) },
		func(b *Block) *int { return &b.IO.BlockSize })
	queueDepth    = number("queue_depth", "QueueDepth", Value.count, func(b *Block) *int { return &b.IO.QueueDepth })
	singleSubmit  = flag("single_submit", "SingleSubmit", func(b *Block, on bool) { b.IO.SingleSubmit = on })
	overlapEvents = flag("overlap_events", "SequentialRequests", func(b *Block, on bool) { b.IO.SequentialRequests = !on })

	blockSettings = Settings{
		blockSize, queueDepth, parallelism("intra_op_parallelism"), singleSubmit, overlapEvents,
		flag("use_gds", "UseGDS", func(b *Block, on bool) { b.UseGDS = on }), parallelism("thread_count"),
		parallelism("num_threads"), // as ds_nvme_tune prints it
	}

	// ownSettings are Penstock's, and stand beside the block, as in bench's report. DeepSpeed has no such keys.
	ownSettings = Settings{
		named("engine", "Engine", func(b *Block) encoding.TextUnmarshaler { return &b.IO.Engine }),
		named("cache", "Cache", func(b *Block) encoding.TextUnmarshaler { return &b.IO.Cache }),
	}

	// SweepSettings are the keys of a sweep file: the flags of ds_io, and their names in the block.
	SweepSettings = Settings{
		blockSize, queueDepth, parallelism("io_parallel"), singleSubmit,
		flag("sequential_requests", "SequentialRequests", func(b *Block, on bool) { b.IO.SequentialRequests = on }),
		overlapEvents, parallelism("intra_op_parallelism"), parallelism("thread_count"), parallelism("num_threads"),
	}
)

func parallelism(key string) Setting {
	return number(key, "Parallelism", Value.count, func(b *Block) *int { return &b.IO.Parallelism })
}

func number(key, field string, parse func(Value) (int64, error), place func(*Block) *int) Setting {
	return Setting{key, field, func(b *Block, v Value) error {
		n, err := parse(v)
		if err != nil {
			return err
		}
		// Checked alone, so that the blame falls on this key.
		var alone Block
		*place(&alone) = int(min(n, math.MaxInt))
		if limit := limitOf(alone); limit != "" {
			return errors.New(limit)
		}
		*place(b) = int(n)
		return nil
	}}
}

// limitOf returns the limit that Resolve finds b to be beyond, or "". A file names the settings otherwise than Go does.
func limitOf(b Block) string {
	_, err := b.IO.Resolve()
	if beyond, ok := errors.AsType[*hostio.LimitError](err); ok {
		return beyond.Limit
	}
	return ""
}

// named is a setting whose value is one of some words.
func named(key, field string, place func(*Block) encoding.TextUnmarshaler) Setting {
	return Setting{key, field, func(b *Block, v Value) error { return place(b).UnmarshalText([]byte(v.text())) }}
}

func flag(key, field string, set func(*Block, bool)) Setting {
	return Setting{key, field, func(b *Block, v Value) error {
		on, err := v.boolean()
		set(b, on)
		return err
	}}
}

// Apply sets the setting in b. "auto" leaves it alone.
func (s Setting) Apply(b *Block, v Value) error {
	if v.text() == "auto" {
		return nil
	}
	if err := s.set(b, v); err != nil {
		return fmt.Errorf("%s is %s: %w", s.Key, v, err)
	}
	return nil
}

// Settings are the keys that an object may have.
type Settings []Setting

// Find returns the setting for key, or an error that says what it might have been.
func (all Settings) Find(key string) (Setting, error) {
	s, ok := all.resembling(key)
	switch {
	case ok && s.Key == key:
		return s, nil
	case ok:
		return Setting{}, fmt.Errorf("unknown key %q: did you mean %q?", key, s.Key)
	}
	var keys []string
	for _, s := range all {
		keys = append(keys, s.Key)
	}
	return Setting{}, fmt.Errorf("unknown key %q: the keys are %s", key, strings.Join(keys, ", "))
}

func (all Settings) resembling(key string) (Setting, bool) {
	i := slices.IndexFunc(all, func(s Setting) bool { return resembles(key, s.Key) })
	if i < 0 {
		return Setting{}, false
	}
	return all[i], true
}

// resembles is true if a and b differ only in case, in separators and in one run of up to two letters.
func resembles(a, b string) bool {
	fold := strings.NewReplacer("_", "", "-", "", " ", "")
	a, b = fold.Replace(strings.ToLower(a)), fold.Replace(b)
	for a != "" && b != "" && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	for a != "" && b != "" && a[len(a)-1] == b[len(b)-1] {
		a, b = a[:len(a)-1], b[:len(b)-1]
	}
	return len(a) <= 2 && len(b) <= 2
}

// Check finds settings that are each in range, and too much together.
func (b Block) Check() error {
	if limit := limitOf(b); limit != "" {
		return fmt.Errorf("queue_depth %d times intra_op_parallelism %d is %s", b.IO.QueueDepth, b.IO.Parallelism, limit)
	}
	return nil
}
