//go:build linux && cgo

package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/gds"
)

// refusal fails unless every use of a capturing stream is refused. The capture's owner sees to the rest.
func refusal(t *trial, capturing uintptr) error {
	return attempt(func() {
		h := t.handle(gds.ModeStaged)
		b, f, s := t.buffer(h), must(h.Create(t.path())), must(h.BorrowStream(capturing))
		_, read := s.StartRead(context.Background(), f, b, 0).Wait()
		_, written := s.StartWrite(context.Background(), f, b, 0).Wait()
		_, queried := s.Ready()
		for call, err := range map[string]error{"StartRead": read, "StartWrite": written, "Ready": queried, "Sync": s.Sync()} {
			if !errors.Is(err, cuda.ErrCapturing) {
				check(errors.Join(fmt.Errorf("%s was not refused for the capture", call), err))
			}
		}
		check(s.Close())
	})
}
