//go:build linux && cgo

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/target"
)

type newHandleRequest struct {
	Object objectID
	Config aio.Config
}

// A transfer moves plain bytes between memory and a file that Python has open.
type transfer struct {
	Handle objectID // for host memory. GPU memory takes its device's handle, whose settings suit the link
	Within objectID // the registration that holds the memory, or 0
	memory
	File   int // a descriptor
	Name   string
	Offset int64
	Write  bool
	Brief  bool // it need not be cancellable, and so is not handed to a worker
}

func init() {
	register("new_handle", func(_ context.Context, _ *job, request newHandleRequest) (nothing, error) {
		h, err := aio.New(request.Config)
		if err == nil {
			keepObject(request.Object, h)
		}
		return nothing{}, err
	})
	register("transfer", runTransfer)
}

func runTransfer(ctx context.Context, _ *job, t transfer) (_ nothing, err error) {
	h, done, err := useObject[*aio.Handle](t.Handle)
	if err != nil {
		return nothing{}, err
	}
	defer done()
	through := target.Target{Host: h}
	if t.Device != host {
		if through, err = handleFor(t.Device); err != nil {
			return nothing{}, err
		}
	}
	if t.Within != 0 {
		whole, done, err := useObject[registration](t.Within)
		if err != nil {
			return nothing{}, err
		}
		defer done()
		part, err := whole.Slice(int64(t.Address-whole.Ptr()), t.Bytes)
		if err != nil {
			return nothing{}, err
		}
		return nothing{}, t.move(ctx, through, target.Data{GPU: part})
	}
	var borrowed loan
	data, err := borrowed.borrow(t.memory)
	if err == nil {
		err = t.move(ctx, through, data)
	}
	return nothing{}, errors.Join(err, borrowed.end())
}

func (t transfer) move(ctx context.Context, through target.Target, data target.Data) error {
	own, err := unix.FcntlInt(uintptr(t.File), unix.F_DUPFD_CLOEXEC, 0) // an os.File closes its descriptor
	if err != nil {
		return fmt.Errorf("%s: %w", t.Name, err)
	}
	given := os.NewFile(uintptr(own), t.Name)
	file, err := through.Adopt(given)
	if _ = given.Close(); err != nil { // nothing was written through it
		return err
	}
	switch {
	case t.Brief && t.Write:
		err = data.WriteAt(file, t.Offset)
	case t.Brief:
		err = data.ReadAt(file, t.Offset)
	case t.Write:
		_, err = through.StartWrite(ctx, target.Write{File: file, From: data, Off: t.Offset}).Wait()
	default:
		_, err = through.StartRead(ctx, target.Read{File: file, Into: data, Rows: aio.Rows{Off: t.Offset, Size: t.Bytes, Count: 1}}).Wait()
	}
	if errors.Is(err, io.EOF) {
		err = fmt.Errorf("%s shrank while it was being read: %w", t.Name, io.ErrUnexpectedEOF)
	}
	return cmp.Or(err, file.Close())
}
