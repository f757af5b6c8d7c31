package safetensors

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/core/track"
)

// snapshotCopies at once keep the link full between the copies of small tensors.
const snapshotCopies = 4

// takeSnapshot copies the tensors, and points the images at the copies.
func (s *saver) takeSnapshot(ctx context.Context) error {
	room := s.snapshot.Bytes()
	if room == nil {
		return gpu.ErrFreed
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(snapshotCopies)
	for _, img := range s.images {
		for i := range img.tensors {
			t := &img.tensors[i]
			from, to := t.Data, room[:t.len()]
			t.Data, room = Data{Host: to}, room[len(to):]
			group.Go(func() error {
				switch {
				case ctx.Err() != nil:
					return track.Cancelled(ctx)
				case from.GPU != nil:
					return from.GPU.CopyTo(to)
				}
				copy(to, from.Host)
				return nil
			})
		}
	}
	return group.Wait()
}
