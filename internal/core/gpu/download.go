package gpu

import (
	"context"
	"runtime"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A Download fills To from the start of a view that the caller has acquired.
type Download struct {
	From *View
	To   []byte
}

// Between two groups the link is idle while the next is queued, and the context is looked at.
const downloadGroupBytes = 2 << 30

// DownloadAll queues many copies at a time, and waits. One by one, small tensors would leave the link half idle.
func DownloadAll(ctx context.Context, all []Download) error {
	defer runtime.KeepAlive(all)
	var group []cuda.Copy
	var groupBytes int64
	for i, d := range all {
		device := d.From.Origin().Device
		if len(d.To) > 0 {
			group = append(group, cuda.Copy{Device: d.From.Ptr(), Host: hostmem.Address(d.To), Len: int64(len(d.To))})
			groupBytes += int64(len(d.To))
		}
		if groupBytes < downloadGroupBytes && i+1 < len(all) && all[i+1].From.Origin().Device == device {
			continue
		}
		if ctx.Err() != nil {
			return track.Cancelled(ctx)
		}
		if err := device.download(group); err != nil {
			return err
		}
		group, groupBytes = group[:0], 0
	}
	return nil
}

func (d *Device) download(copies []cuda.Copy) error {
	return d.withStream(func(s cuda.Stream) error {
		if err := d.Enqueue(cuda.ToHost, copies, s, 0); err != nil {
			return err
		}
		return d.SyncStream(s)
	})
}
