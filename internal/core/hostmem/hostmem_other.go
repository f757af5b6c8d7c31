//go:build !linux

package hostmem

import (
	"errors"
	"syscall"
)

func adviseHuge([]byte) {}

// Populate needs Linux.
func Populate([]byte) {}

func checkAvailable(n int) error {
	if int64(n) > 1<<40 {
		return syscall.ENOMEM
	}
	return nil
}

// AddressSpaceIsLimited knows no such limit here.
func AddressSpaceIsLimited() bool { return false }

func discard(b []byte) { clear(b) }

// Lock needs Linux.
func Lock([]byte) error { return errors.ErrUnsupported }

// Unlock needs Linux.
func Unlock([]byte) error { return errors.ErrUnsupported }

// HideFromForks needs Linux.
func HideFromForks([]byte) error { return errors.ErrUnsupported }

// ShowToForks needs Linux.
func ShowToForks([]byte) error { return errors.ErrUnsupported }

// Map needs Linux.
func Map(int, int) (Mapping, error) { return Mapping{}, errors.ErrUnsupported }

// Unmap needs Linux.
func (Mapping) Unmap() error { return errors.ErrUnsupported }
