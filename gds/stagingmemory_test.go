//go:build linux

package gds

import (
	"io/fs"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
)

func TestPinStagingPinsWhatRequestsUse(t *testing.T) {
	needGPU(t)
	h, data := handle(t, small(ModeStaged)), testkit.Random(1, 4*mib)
	check(t, h.PinStaging())
	const want = 3 * slotsPerWorker * 256 * kib
	before, b := h.Stats().PinnedBytes, upload(t, h, filler(len(data)))
	moves(t, open(t, h, testkit.File(t, data)).StartRead(t.Context(), b, 0), len(data))
	holds(t, b, data)
	if after := h.Stats().PinnedBytes; before != want || after != want {
		t.Errorf("%d bytes were pinned before a read and %d after, want %d", before, after, want)
	}
	check(t, h.Close())
	testkit.Fails(t, h.PinStaging(), fs.ErrClosed)
}

func TestPinStagingKeepsWhatAWorkerHasPinned(t *testing.T) {
	needGPU(t)
	h, data := handle(t, small(ModeStaged)), testkit.Random(1, 4*mib)
	f, b := open(t, h, testkit.File(t, data)), upload(t, h, filler(len(data)))
	_, err := h.staging[1].get(h)
	check(t, err)
	request := f.StartRead(t.Context(), b, 0)
	check(t, h.PinStaging())
	moves(t, request, len(data))
	holds(t, b, data)
	if got, want := h.Stats().PinnedBytes, int64(3*slotsPerWorker*256*kib); got != want {
		t.Errorf("%d bytes are pinned, want %d", got, want)
	}
	check(t, b.Free())
	check(t, h.Close())
	if got := h.Stats().PinnedBytes; got != 0 {
		t.Errorf("%d bytes are still pinned after Close", got)
	}
}

func TestALongRequestPinsAllTheStagingAtOnce(t *testing.T) {
	needGPU(t)
	h, data := handle(t, small(ModeStaged)), testkit.Random(1, longRequestBytes)
	b := upload(t, h, filler(len(data)))
	moves(t, open(t, h, testkit.File(t, data)).StartRead(t.Context(), b, 0), len(data))
	holds(t, b, data)
	for i := range h.cfg.IO.Parallelism {
		if m := &h.staging[i]; m.bytes == nil || (m.free != nil) != (i == 0) {
			t.Errorf("worker %d has no staging, or an allocation of its own", i)
		}
	}
}
