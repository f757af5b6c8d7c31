package gds

import (
	"errors"
	"fmt"
	"sync"

	"github.com/penstock-go/penstock/internal/core/hostmem"
)

// A stagingMemory is both buffers of one worker. It is made at first use, so that a handle that reads
// little pins little.
type stagingMemory struct {
	pageable bool // for the worker on standby, as the others have all that may be pinned

	mu    sync.Mutex
	bytes []byte
	free  func() error // nil if the bytes are part of another worker's allocation
}

func (m *stagingMemory) get(h *Handle) ([]byte, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	size := slotsPerWorker * h.slotBytes
	switch {
	case m.bytes != nil:
	case m.pageable:
		mapping, err := hostmem.Map(size, h.device.NUMANode)
		if err != nil {
			return nil, fmt.Errorf("map %d bytes of staging memory: %w", size, err)
		}
		m.bytes, m.free = mapping.Bytes, mapping.Unmap
	default:
		pinned, err := h.device.Pin(size, &h.ledger.Counters.Pinned)
		if err != nil {
			return nil, err
		}
		m.bytes, m.free = pinned.Bytes, pinned.Free
	}
	return m.bytes, nil
}

// PinStaging pins the staging memory of plain requests now, which the first large one would otherwise wait
// for. Requests may run meanwhile. If it fails, they pin what they need as usual.
func (h *Handle) PinStaging() error { return h.do("prepare", h.pinAllStaging) }

// pinAllStaging makes one allocation of what the workers lack, because each registration has a fixed cost, and holds up every
// copy meanwhile.
func (h *Handle) pinAllStaging() error {
	var lacking []*stagingMemory
	for i := range h.cfg.IO.Parallelism {
		m := &h.staging[i]
		if m.mu.Lock(); m.bytes != nil {
			m.mu.Unlock()
			continue
		}
		defer m.mu.Unlock()
		lacking = append(lacking, m)
	}
	if len(lacking) == 0 {
		return nil
	}
	size := slotsPerWorker * h.slotBytes
	pinned, err := h.device.Pin(len(lacking)*size, &h.ledger.Counters.Pinned)
	if err != nil {
		return err
	}
	lacking[0].free = pinned.Free
	for i, m := range lacking {
		m.bytes = pinned.Bytes[i*size:][:size:size]
	}
	return nil
}

// freeStaging runs when the workers have ended.
func (h *Handle) freeStaging() (err error) {
	for i := range h.staging {
		if m := &h.staging[i]; m.free != nil {
			err = errors.Join(err, m.free())
		}
	}
	return err
}
