package save

import (
	"context"
	"fmt"
	"io/fs"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A Snapshot is host memory that the tensors are copied to, so that they can change while the copy is being written. The zero
// Snapshot is none.
type Snapshot struct {
	Pinned *gds.HostBuffer
	Plain  *aio.Buffer
}

// bytes returns nil if the memory has been freed.
func (s Snapshot) bytes() []byte {
	switch {
	case s.Pinned != nil:
		return s.Pinned.Bytes()
	case s.Plain != nil:
		return s.Plain.Bytes()
	}
	return nil
}

func (s Snapshot) check(total int64) error {
	switch room := int64(len(s.bytes())); {
	case s.Pinned != nil && s.Plain != nil:
		return fmt.Errorf("both Snapshot and HostSnapshot are set: %w", fs.ErrInvalid)
	case s != (Snapshot{}) && room < total:
		return fmt.Errorf("the tensors have %d bytes, and the snapshot has room for %d: %w", total, room, fs.ErrInvalid)
	}
	return nil
}

// Prepare takes the snapshot, if there is to be one, and then waits for the earlier saves to the same place.
func (s *Source) Prepare(ctx context.Context, files []safetensors.File) error {
	if s.snapshot != (Snapshot{}) {
		if err := s.takeSnapshot(ctx, files); err != nil {
			return err
		}
	}
	return s.forPlace.wait(ctx)
}

// takeSnapshot copies the tensors and releases them. The copies lie as in their files, so that they can be written from
// where they are.
func (s *Source) takeSnapshot(ctx context.Context, files []safetensors.File) error {
	if err := s.forSnapshot.wait(ctx); err != nil {
		return err
	}
	room := s.snapshot.bytes()
	if room == nil {
		return gpu.ErrFreed
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0) + 1)
	downloads := map[*gpu.Device][]gpu.Download{} // each GPU has a link of its own
	var fromHost [][2][]byte
	data := s.data
	for _, f := range files {
		for i, slot := range f.Slots {
			to := room[slot.Off:][:slot.Bytes]
			if from := data[i]; from.GPU != nil {
				view := gpu.Unseal(from.GPU)
				device := view.Origin().Device
				downloads[device] = append(downloads[device], gpu.Download{From: view, To: to})
			} else {
				fromHost = append(fromHost, [2][]byte{to, from.Host})
			}
			data[i] = tensor.Data{Host: to}
		}
		room, data = room[f.DataBytes:], data[len(f.Slots):]
	}
	for _, ofDevice := range downloads {
		group.Go(func() error { return gpu.DownloadAll(ctx, ofDevice) })
	}
	for _, pair := range fromHost {
		copyInParallel(ctx, group, pair[0], pair[1])
	}
	if err := group.Wait(); err != nil {
		return err
	}
	s.release()
	return nil
}

func copyInParallel(ctx context.Context, group *errgroup.Group, to, from []byte) {
	const smallBytes, partBytes = 64 << 10, 8 << 20
	if len(from) < smallBytes {
		copy(to, from)
		return
	}
	for at := 0; at < len(from); at += partBytes {
		group.Go(func() error {
			if ctx.Err() != nil {
				return track.Cancelled(ctx)
			}
			copy(to[at:], from[at:min(at+partBytes, len(from))])
			return nil
		})
	}
}
