// Package gpu owns what outlives a gds handle: a device's primary context, and memory on it.
package gpu

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/penstock-go/penstock/csrc/cuda"
	"github.com/penstock-go/penstock/internal/core/track"
)

const (
	// copyStreams bounds the copies between memories that run at once on a device.
	copyStreams      = 8
	maxPendingCopies = 1024
)

// A Device is a GPU whose primary context is held. Handles and allocations each have a reference.
type Device struct {
	cuda.Context
	Name       string
	PCIAddress string
	UUID       cuda.UUID
	NUMANode   int // -1 if unknown
	// Copies tracks the copies of buffers whose handle is closed.
	Copies *track.Ledger

	refs    int              // under devices.Mutex
	streams chan cuda.Stream // zero stands for one not yet made
}

var devices = struct {
	sync.Mutex
	open map[cuda.Device]*Device
}{open: map[cuda.Device]*Device{}}

// Open returns a reference to a device. It touches no other.
func Open(ordinal cuda.Device) (*Device, error) {
	if d := retainOpen(ordinal, nil); d != nil {
		return d, nil
	}
	// Not under the lock: a context takes a third of a second to make, and servers open all GPUs at once.
	made, err := newDevice(ordinal)
	if err != nil {
		return nil, err
	}
	d := retainOpen(ordinal, made)
	if d != made {
		if err := made.Context.Release(); err != nil {
			return nil, errors.Join(err, d.Release())
		}
	}
	return d, nil
}

func retainOpen(ordinal cuda.Device, otherwise *Device) *Device {
	devices.Lock()
	defer devices.Unlock()
	d := devices.open[ordinal]
	if d == nil {
		if d = otherwise; d == nil {
			return nil
		}
		devices.open[ordinal] = d
	}
	d.refs++
	return d
}

func newDevice(ordinal cuda.Device) (*Device, error) {
	driver, err := cuda.Load()
	if err != nil {
		return nil, err
	}
	count, err := driver.DeviceCount()
	switch {
	case err != nil:
		return nil, err
	case count == 0:
		return nil, fmt.Errorf("the driver sees no GPU: %w", errors.ErrUnsupported)
	case ordinal < 0 || int(ordinal) >= count:
		return nil, fmt.Errorf("there is no device %d: this process sees %d, numbered from 0: %w", ordinal, count, fs.ErrInvalid)
	}
	d := &Device{Copies: track.NewLedger("gds", maxPendingCopies), streams: make(chan cuda.Stream, copyStreams)}
	for range copyStreams {
		d.streams <- 0
	}
	if d.Name, err = driver.DeviceName(ordinal); err != nil {
		return nil, err
	}
	if d.UUID, err = driver.DeviceUUID(ordinal); err != nil {
		return nil, err
	}
	if d.PCIAddress, err = driver.PCIBusID(ordinal); err != nil {
		return nil, err
	}
	d.PCIAddress = strings.ToLower(d.PCIAddress)
	d.NUMANode = numaNode(d.PCIAddress)
	if d.Context, err = driver.Retain(ordinal); err != nil {
		return nil, err
	}
	return d, nil
}

func numaNode(pciAddress string) int {
	text, _ := os.ReadFile("/sys/bus/pci/devices/" + pciAddress + "/numa_node")
	node, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil {
		return -1
	}
	return node
}

// Retain adds a reference. The caller has one already.
func (d *Device) Retain() {
	devices.Lock()
	defer devices.Unlock()
	d.refs++
}

// Release drops a reference, and with the last one the context.
func (d *Device) Release() error {
	devices.Lock()
	d.refs--
	last := d.refs == 0
	if last {
		delete(devices.open, d.Device())
	}
	devices.Unlock()
	if !last {
		return nil
	}
	var err error
	for range copyStreams {
		if s := <-d.streams; s != 0 {
			err = errors.Join(err, d.DestroyStream(s))
		}
	}
	return errors.Join(err, d.Context.Release())
}

// Copy moves p to or from the device, and waits.
func (d *Device) Copy(dir cuda.Direction, ptr cuda.DevicePtr, p []byte) error {
	if len(p) == 0 {
		return nil
	}
	return d.withStream(func(s cuda.Stream) error {
		if dir == cuda.ToDevice {
			return d.CopyToDevice(ptr, p, s)
		}
		return d.CopyToHost(ptr, p, s)
	})
}

// withStream lends a stream to work, which waits for it unless it fails.
func (d *Device) withStream(work func(cuda.Stream) error) (err error) {
	s := <-d.streams
	defer func() { d.streams <- s }()
	if s == 0 {
		if s, err = d.NewStream(); err != nil {
			s = 0
			return err
		}
	}
	if err = work(s); err != nil {
		d.Quiesce(s)
	}
	return err
}

// Quiesce waits for a stream after a failed call, which may have left a copy running. If this wait
// fails too the context is dead, and runs nothing more. A capture on the stream has to end first.
func (d *Device) Quiesce(s cuda.Stream) {
	for errors.Is(d.SyncStream(s), cuda.ErrCapturing) {
		time.Sleep(time.Millisecond)
	}
}
