package bench

import (
	"context"
	"slices"

	"github.com/penstock-go/penstock/internal/tool/measure"
)

// A CeilingName says which limit of the machine was measured.
type CeilingName string

// The ceilings. Those of the disk and the page cache are for plain threads that move large blocks in order.
const (
	DiskRead   CeilingName = "disk_read"
	DiskWrite  CeilingName = "disk_write"
	CacheRead  CeilingName = "page_cache_read"
	PinnedCopy CeilingName = "pinned_copy"
)

// A Ceiling is a limit of the machine, for all the targets at once. One that failed has Err and no samples.
type Ceiling struct {
	Name CeilingName
	measure.Outcome

	trials []measure.Trial // by lane
}

func (r *Rig) ceilings(w Workload) []*Ceiling {
	storage, link := &Ceiling{}, &Ceiling{Name: PinnedCopy}
	for _, l := range r.lanes {
		var plain *measure.Ceiling
		switch {
		case !w.Read:
			storage.Name, plain = DiskWrite, measure.DirectWrite(l.Folder, r.setup.Bytes)
		case w.Residency == Cached:
			storage.Name, plain = CacheRead, measure.CachedRead(l.scratch)
		default:
			storage.Name, plain = DiskRead, measure.DirectRead(l.scratch)
		}
		storage.trials = append(storage.trials, plain.Run)
		if r.setup.GPU {
			link.trials = append(link.trials, func(context.Context) (measure.Rate, error) { return l.memory.link(w.Read) })
		}
	}
	if r.setup.GPU {
		return []*Ceiling{storage, link}
	}
	return []*Ceiling{storage}
}

// sampleCeilings measures each ceiling once more. A ceiling's own failure stays in it.
func (r *Rig) sampleCeilings(ctx context.Context, w Workload, ceilings []*Ceiling) error {
	// For a write this empties the files, so the ceiling's files need no further space.
	w.Validate = false
	if err := r.each(ctx, func(ctx context.Context, l *lane) error { return l.reset(ctx, w) }); err != nil {
		return err
	}
	for _, c := range ceilings {
		if c.Err != nil {
			continue
		}
		rates := make([]measure.Rate, len(r.lanes))
		err := r.each(ctx, func(ctx context.Context, l *lane) (err error) {
			rates[l.index], err = c.trials[l.index](ctx)
			return err
		})
		if err != nil {
			c.Outcome = measure.Outcome{Err: err}
			continue
		}
		// As in a pass, the time is that of the slowest target.
		c.Samples = append(c.Samples, slices.Min(rates)*measure.Rate(len(rates)))
	}
	return ctx.Err()
}
