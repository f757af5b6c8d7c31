package target

import (
	"context"
	"io/fs"
	"os"
	"slices"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/core/crc"
	"github.com/penstock-go/penstock/internal/core/track"
)

// A File is an open file of a target's handle.
type File interface {
	Sync() error
	Close() error
}

// OpenFile is that of the handle.
func (t Target) OpenFile(name string, flag int, perm fs.FileMode) (File, error) {
	if t.GPU != nil {
		return opened(t.GPU.OpenFile(name, flag, perm))
	}
	return opened(t.Host.OpenFile(name, flag, perm))
}

// Adopt is that of the handle.
func (t Target) Adopt(f *os.File) (File, error) {
	if t.GPU != nil {
		return opened(t.GPU.Adopt(f))
	}
	return opened(t.Host.Adopt(f))
}

// OpenSource is that of the handle.
func (t Target) OpenSource(name string, src aio.Source) (File, error) {
	if t.GPU != nil {
		return opened(t.GPU.OpenSource(name, src))
	}
	return opened(t.Host.OpenSource(name, src))
}

func opened[F File](f F, err error) (File, error) {
	if err != nil {
		return nil, err
	}
	return f, nil
}

// A Read is rows of a file of the target, and where they land. A GPU target reads into either memory.
type Read struct {
	File   File
	Into   Data
	Rows   aio.Rows
	Shared bool
	track.Extra
}

// A Write is bytes, and their place in a file of the target. A GPU target writes from either memory.
type Write struct {
	File File
	From Data
	Off  int64
	Sums *crc.Blocks // for StartWriteJoined
}

// A Request is a started transfer of either handle.
type Request interface {
	Wait() (int64, error)
	Done() <-chan struct{}
	Progress() int64
	// Route has only IO and Fallbacks set for the host.
	Route() gds.Route
}

type hostRequest struct{ *aio.Request }

func (r hostRequest) Route() gds.Route {
	route := gds.Route{IO: r.Request.Route()}
	route.Fallbacks, route.IO.Fallbacks = route.IO.Fallbacks, nil
	return route
}

// StartRead starts reads as one request.
func (t Target) StartRead(ctx context.Context, reads ...Read) Request {
	return t.start(ctx, false, slices.ContainsFunc(reads, func(r Read) bool { return r.Extra != track.Extra{} }), reads)
}

// StartWrite starts writes as one request.
func (t Target) StartWrite(ctx context.Context, writes ...Write) Request {
	return t.start(ctx, true, false, asRanges(writes))
}

// StartWriteJoined is StartWrite for the tensors of a file, in its order. Neighbours share aligned writes, and every
// byte goes into its sums.
func (t Target) StartWriteJoined(ctx context.Context, writes []Write) Request {
	return t.start(ctx, true, true, asRanges(writes))
}

func asRanges(writes []Write) []Read {
	all := make([]Read, len(writes))
	for i, w := range writes {
		all[i] = Read{File: w.File, Into: w.From, Rows: aio.Rows{Off: w.Off, Size: w.From.Len(), Count: 1}, Extra: track.Extra{Sums: w.Sums}}
	}
	return all
}

func (t Target) start(ctx context.Context, write, withExtras bool, all []Read) Request {
	spec := track.Spec{Write: write}
	if withExtras {
		spec.Extras = make([]track.Extra, len(all))
		for i := range all {
			spec.Extras[i] = all[i].Extra
		}
	}
	if t.GPU != nil {
		ranges := make([]gds.RowRange, len(all))
		for i, r := range all {
			ranges[i] = gds.RowRange{File: r.File.(*gds.File), Buf: r.Into.GPU, Host: r.Into.Host, Rows: r.Rows, Shared: r.Shared}
		}
		return track.Start(ctx, t.GPU, spec, ranges)
	}
	ranges := make([]aio.RowRange, len(all))
	for i, r := range all {
		ranges[i] = aio.RowRange{File: r.File.(*aio.File), Buf: r.Into.Host, Rows: r.Rows, Shared: r.Shared}
	}
	return hostRequest{track.Start(ctx, t.Host, spec, ranges)}
}
