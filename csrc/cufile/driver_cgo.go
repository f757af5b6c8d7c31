//go:build linux && cgo && !nogds && !nocuda

package cufile

// #include "calls.h"
import "C"

import (
	"fmt"
	"io/fs"
	"strings"
	"time"
	"unsafe"

	"github.com/penstock-go/penstock/csrc/cuda"
)

func (l *library) Open() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.held {
		if err := l.prepare("cuFileDriverOpen"); err != nil {
			return err
		}
		before, _ := l.UseCount()
		if err := l.openKeepingParameters(); err != nil {
			return err
		}
		l.held = true
		// If the library did not count our open, our close would end somebody else's.
		if after, _ := l.UseCount(); after <= before || !l.Has("cuFileDriverClose_v2") {
			l.shared = true
		}
	}
	l.users.Add(1)
	return nil
}

func (l *library) Close() error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.users.Load() == 0 {
		return fmt.Errorf("cuFileDriverClose: more closes than opens: %w", fs.ErrClosed)
	}
	// Registering a file on an open driver leaves no mark in the use count, so a zero there
	// does not prove that the library's other user has finished.
	if l.users.Add(-1) > 0 || l.shared {
		return nil
	}
	before, _ := l.UseCount()
	var status C.pcf_status
	cuda.Relaxed(func() { status = C.pcf_close() }) // it frees memory on the GPU
	err := l.check("cuFileDriverClose", status)
	if after, _ := l.UseCount(); err != nil && after >= before {
		return err // still held: the next Open reuses it, and the next last Close tries again
	}
	l.held, l.properties = false, nil
	for _, op := range l.orphans {
		op.Free()
	}
	l.orphans = nil
	return err
}

func (l *library) UseCount() (int64, error) {
	if !l.Has("cuFileUseCount") {
		return 0, l.missing("cuFileUseCount")
	}
	return int64(C.pcf_use_count()), nil
}

// needOpen keeps the library from opening its driver by itself, unguarded and uncounted.
func (l *library) needOpen(function string) error {
	if l.users.Load() == 0 {
		return &Error{Func: function, Code: CodeDriverNotInitialized}
	}
	return nil
}

// setting makes a call that is legal while the driver is closed. Older libraries may open it then.
func (l *library) setting(function string, call func() C.pcf_status) error {
	if !l.Has(function) {
		return l.missing(function)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.prepare(function); err != nil {
		return err
	}
	return l.check(function, call())
}

// whileOpen makes a call that needs the driver.
func (l *library) whileOpen(function string, call func() C.pcf_status) error {
	if !l.Has(function) {
		return l.missing(function)
	}
	if err := l.needOpen(function); err != nil {
		return err
	}
	return l.check(function, call())
}

func (l *library) Properties() (Properties, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.properties != nil {
		return *l.properties, nil
	}
	return l.askProperties()
}

// askProperties needs l.mu held.
func (l *library) askProperties() (Properties, error) {
	const function = "cuFileDriverGetProperties"
	if !l.Has(function) {
		return Properties{}, l.missing(function)
	}
	if err := l.prepare(function); err != nil {
		return Properties{}, err
	}
	out := unsafe.Pointer(newOut())
	if err := l.check(function, C.pcf_get_properties(out)); err != nil {
		return Properties{}, err
	}
	c := (*C.pcf_properties)(out)
	bit := func(word, position C.uint) bool { return word>>position&1 == 1 }
	p := Properties{
		NVFS:            Version{Major: int(c.nvfs_major), Minor: int(c.nvfs_minor)},
		Poll:            bit(c.control_bits, C.PCF_BIT_POLL),
		AllowCompat:     bit(c.control_bits, C.PCF_BIT_ALLOW_COMPAT),
		DynamicRouting:  bit(c.feature_bits, C.PCF_BIT_DYN_ROUTING),
		Batches:         bit(c.feature_bits, C.PCF_BIT_BATCH_IO),
		Streams:         bit(c.feature_bits, C.PCF_BIT_STREAMS),
		ParallelIO:      bit(c.feature_bits, C.PCF_BIT_PARALLEL_IO),
		P2P:             bit(c.feature_bits, C.PCF_BIT_P2P),
		PollThreshold:   KiB(c.poll_threshold_kib),
		MaxDirectIO:     KiB(c.max_direct_io_kib),
		MaxCache:        KiB(c.max_cache_kib),
		BufferCache:     KiB(c.buffer_cache_kib),
		MaxPinned:       KiB(c.max_pinned_kib),
		MaxBatchEntries: int(c.max_batch_entries),
		BatchTimeout:    time.Duration(c.batch_timeout_millis) * time.Millisecond,
		StorageBits:     uint32(c.storage_bits),
		ControlBits:     uint32(c.control_bits),
		FeatureBits:     uint32(c.feature_bits),
	}
	for s := range Storage(32) {
		if bit(c.storage_bits, C.uint(s)) {
			p.Storage = append(p.Storage, s)
		}
	}
	return p, nil
}

func (l *library) SetPollMode(poll bool, threshold KiB) error {
	return l.setting("cuFileDriverSetPollMode", func() C.pcf_status { return C.pcf_set_poll(C.bool(poll), C.size_t(threshold)) })
}

func (l *library) SetMaxDirectIOSize(n KiB) error {
	return l.setting("cuFileDriverSetMaxDirectIOSize", func() C.pcf_status { return C.pcf_set_direct_io(C.size_t(n)) })
}

func (l *library) SetMaxCacheSize(n KiB) error {
	return l.setting("cuFileDriverSetMaxCacheSize", func() C.pcf_status { return C.pcf_set_cache(C.size_t(n)) })
}

func (l *library) SetMaxPinnedSize(n KiB) error {
	return l.setting("cuFileDriverSetMaxPinnedMemSize", func() C.pcf_status { return C.pcf_set_pinned(C.size_t(n)) })
}

func (l *library) P2PFlags(s Storage) (P2PFlags, error) {
	var flags C.uint
	err := l.setting("cuFileDriverGetP2PFlags", func() C.pcf_status { return C.pcf_get_p2p(C.uint(s), &flags) })
	return P2PFlags(flags), err
}

func (l *library) SetP2PFlags(s Storage, flags P2PFlags) error {
	return l.setting("cuFileDriverSetP2PFlags", func() C.pcf_status { return C.pcf_set_p2p(C.uint(s), C.uint(flags)) })
}

func (l *library) BARSize(gpu int) (KiB, error) {
	const function = "cuFileGetBARSizeInKB"
	if gpu < 0 || gpu != int(C.int(gpu)) {
		return 0, invalid(function, "there is no GPU %d", gpu)
	}
	var size C.size_t
	err := l.whileOpen(function, func() C.pcf_status { return C.pcf_bar_size(C.int(gpu), &size) })
	return KiB(size), err
}

func (l *library) ExportTopology(path string) error {
	const function = "cuFileExportPCIeTopology"
	if strings.ContainsRune(path, 0) {
		return invalid(function, "the path has a NUL byte")
	}
	return l.whileOpen(function, func() C.pcf_status { return C.pcf_export_topology(cString(path)) })
}

// cString returns s in Go memory, so it lasts only for one call.
func cString(s string) *C.char { return (*C.char)(unsafe.Pointer(unsafe.StringData(s + "\x00"))) }
