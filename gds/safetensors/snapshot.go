package safetensors

import (
	"context"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A snapshot is the memory of one, of either kind. The zero snapshot is none.
type snapshot struct {
	pinned *gds.HostBuffer
	plain  *aio.Buffer
}

// bytes returns nil if the memory has been freed.
func (s snapshot) bytes() []byte {
	switch {
	case s.pinned != nil:
		return s.pinned.Bytes()
	case s.plain != nil:
		return s.plain.Bytes()
	}
	return nil
}

// takeSnapshot, if there is to be one, copies the tensors, and has the save go on with the copies. They lie as in
// their files, so that they can be written from where they are.
func (s *saver) takeSnapshot(ctx context.Context, turn ticket) error {
	if s.snapshot == (snapshot{}) {
		return nil
	}
	if err := turn.wait(ctx); err != nil {
		return err
	}
	room := s.snapshot.bytes()
	if room == nil {
		return gpu.ErrFreed
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0) + 1)
	downloads := make([]gpu.Download, 0, len(s.data))
	var fromHost [][2][]byte
	data := s.data
	for _, img := range s.images {
		for i, slot := range img.Slots {
			to := room[slot.Off:][:slot.Bytes]
			if from := data[i]; from.GPU != nil {
				downloads = append(downloads, gpu.Download{From: gpu.Unseal(from.GPU), To: to})
			} else {
				fromHost = append(fromHost, [2][]byte{to, from.Host})
			}
			data[i] = Data{Host: to}
		}
		room, data = room[img.DataBytes:], data[len(img.Slots):]
	}
	group.Go(func() error { return gpu.DownloadAll(ctx, downloads) })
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
