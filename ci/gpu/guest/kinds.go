//go:build linux && cgo

package main

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/gds/cufile"
)

// kinds prepare a trial, and return its call. Those whose names start with cufile need libcufile.
var kinds = map[string]func(*trial) func(){
	"new-close":  func(t *trial) func() { return lifetime(t, gds.ModeAuto) },
	"alloc-free": allocation,
	"pinning":    pinning,
	"copies":     copies,
	"plain":      func(t *trial) func() { return plain(t, gds.ModeStaged) },
	"ranges":     func(t *trial) func() { return ranges(t, gds.Config{Mode: gds.ModeStaged}, blockBytes) },
	"stream":     func(t *trial) func() { return stream(t, gds.ModeStaged) },

	"cufile-new-close":        func(t *trial) func() { return lifetime(t, gds.ModeCuFile) },
	"cufile-register":         registration,
	"cufile-plain":            func(t *trial) func() { return plain(t, gds.ModeCuFile) },
	"cufile-ranges":           func(t *trial) func() { return ranges(t, gds.Config{Mode: gds.ModeCuFile}, blockBytes) },
	"cufile-stream":           func(t *trial) func() { return stream(t, gds.ModeCuFile) },
	"cufile-raw":              rawBlocking,
	"cufile-raw-batch":        func(t *trial) func() { return rawBatch(t, 0) },
	"cufile-raw-batch-direct": func(t *trial) func() { return rawBatch(t, syscall.O_DIRECT) },
	"cufile-ranges-odd":       func(t *trial) func() { return ranges(t, gds.Config{Mode: gds.ModeCuFile}, blockBytes-1) },
	"cufile-ranges-buffered": func(t *trial) func() {
		return ranges(t, gds.Config{Mode: gds.ModeCuFile, IO: aio.Config{Cache: aio.CacheBuffered}}, blockBytes)
	},
	"cufile-raw-async": rawStream,
}

const blockBytes = 64 << 10

// lifetime makes and ends all that a handle has, the context too if nobody else holds it.
func lifetime(t *trial, mode gds.Mode) func() {
	return func() {
		inner := &trial{dir: t.dir, size: t.size, random: t.random}
		err := attempt(func() { plain(inner, mode)() })
		check(errors.Join(err, inner.finish()))
	}
}

func allocation(t *trial) func() {
	h := t.handle(gds.ModeStaged)
	return func() {
		b := must(h.Alloc(t.size))
		check(must(h.Borrow(b.Ptr(), b.Len())).Free())
		_, _, err := h.Memory()
		check(errors.Join(err, b.Free()))
	}
}

func pinning(t *trial) func() {
	h := t.handle(gds.ModeStaged)
	return func() { check(must(h.AllocHost(t.size)).Free()) }
}

func copies(t *trial) func() {
	h := t.handle(gds.ModeStaged)
	b, pinned := t.buffer(h), must(h.AllocHost(t.size))
	t.atFinish(pinned.Free)
	return func() {
		want := t.fresh()
		check(b.CopyFrom(want))
		must(b.StartCopyTo(context.Background(), pinned.Bytes()).Wait())
		same("pinned memory", pinned.Bytes(), want)

		want = t.fresh()
		copy(pinned.Bytes(), want)
		must(b.StartCopyFrom(context.Background(), pinned.Bytes()).Wait())
		got := make([]byte, t.size)
		check(b.CopyTo(got))
		same("pageable memory", got, want)
	}
}

func plain(t *trial, mode gds.Mode) func() {
	h := t.handle(mode)
	b, f := t.buffer(h), must(h.Create(t.path()))
	return func() { t.roundTrip(b, func() { must(f.ReadAt(b, 0)) }, func() { must(f.WriteAt(b, 0)) }) }
}

func ranges(t *trial, cfg gds.Config, size int64) func() {
	t.size -= t.size % size
	h := must(gds.New(cfg))
	t.atFinish(h.Close)
	b, f := t.buffer(h), must(h.Create(t.path()))
	var blocks []gds.Range
	for off := t.size - size; off >= 0; off -= size {
		blocks = append(blocks, gds.Range{File: f, Buf: must(b.Slice(off, size)), Off: off})
	}
	return func() {
		t.roundTrip(b,
			func() { must(h.StartReadRanges(context.Background(), blocks).Wait()) },
			func() { must(h.StartWriteRanges(context.Background(), blocks).Wait()) })
	}
}

func stream(t *trial, mode gds.Mode) func() {
	h := t.handle(mode)
	b, f := t.buffer(h), must(h.Create(t.path()))
	return func() {
		s := must(h.NewStream())
		t.roundTrip(b,
			func() { must(s.StartRead(context.Background(), f, b, 0).Wait()) },
			func() { must(s.StartWrite(context.Background(), f, b, 0).Wait()) })
		must(s.Ready())
		check(errors.Join(s.Sync(), s.Close()))
	}
}

func registration(t *trial) func() {
	h := t.handle(gds.ModeCuFile)
	b := t.buffer(h)
	return func() {
		check(b.Register())
		check(b.Unregister())
		check(must(h.Create(t.path())).Close())
	}
}

// A raw is what package cufile needs for a transfer.
type raw struct {
	handle *gds.Handle
	buffer *gds.Buffer
	driver *cufile.Driver
	file   *cufile.File
}

func newRaw(t *trial, flag int) raw {
	r := raw{handle: t.handle(gds.ModeStaged)}
	r.buffer = t.buffer(r.handle)
	f := must(os.OpenFile(t.path(), os.O_RDWR|os.O_CREATE|flag, 0o600))
	t.atFinish(f.Close)
	r.driver = must(cufile.Open(0))
	t.atFinish(r.driver.Close)
	r.file = must(r.driver.RegisterFile(f))
	return r
}

// rawBlocking moves enough for cuFile to share a call among threads of its own.
func rawBlocking(t *trial) func() {
	t.size = max(t.size, 9<<20)
	r := newRaw(t, 0)
	memory := cufile.Device(r.buffer)
	return func() {
		t.roundTrip(r.buffer, func() { must(r.file.ReadAt(memory, 0)) }, func() { must(r.file.WriteAt(memory, 0)) })
	}
}

func rawBatch(t *trial, flag int) func() {
	const entries = 8
	t.size = entries * blockBytes
	r := newRaw(t, flag)
	run := func(write bool) {
		var list []cufile.Entry
		for off := int64(0); off < t.size; off += blockBytes {
			list = append(list, cufile.Entry{Write: write, File: r.file, Memory: cufile.Device(must(r.buffer.Slice(off, blockBytes))), Offset: off})
		}
		batch := must(r.driver.NewBatch(entries))
		check(batch.Submit(list))
		for _, event := range must(batch.Status(entries, 5*time.Second)) {
			check(event.Err)
		}
		check(batch.Destroy())
	}
	return func() { t.roundTrip(r.buffer, func() { run(false) }, func() { run(true) }) }
}

func rawStream(t *trial) func() {
	r := newRaw(t, 0)
	memory, theirs := cufile.Device(r.buffer), must(r.handle.NewStream())
	return func() {
		s := must(r.driver.RegisterStream(theirs, cufile.StreamFixed))
		t.roundTrip(r.buffer,
			func() { must(must(s.StartRead(r.file, memory, 0)).Wait()) },
			func() { must(must(s.StartWrite(r.file, memory, 0)).Wait()) })
		check(s.Deregister())
	}
}
