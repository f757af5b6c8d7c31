package gds

import (
	"cmp"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/hostmem"
)

// Config holds a handle's settings. A zero field takes its tuned default.
type Config struct {
	// Device is the CUDA ordinal of the GPU, among those that the process can see.
	Device int
	Mode   Mode
	// StagingBytes caps the host memory that the handle pins: 256 KiB to 64 GiB, and 128 MiB by default.
	// Half is for plain requests and half for streams, and each is pinned only when it is needed. Sources
	// take half of the streams' share: see [Handle.OpenSource].
	StagingBytes int64
	// IO governs the file side. Its BlockSize is also the size of a staging buffer, and is 2 MiB by
	// default. BlockSize and then Parallelism are lowered until two buffers for each worker fit the cap.
	IO aio.Config
}

// A Mode chooses between cuFile and the staged pipeline. As text it is auto, direct, cufile or staged.
type Mode int

const (
	// ModeAuto uses cuFile for each kind of call that it provably serves by DMA, except for reads of what is
	// in the page cache. All else is staged. Before cuFile 1.15 the mount decides, and the path is PathUnverified.
	ModeAuto Mode = iota
	// ModeDirect uses GPUDirect DMA. Opening a file fails, with the cause, where that cannot be shown. So does
	// a write or a stream transfer on a file system that has DMA only for other calls.
	ModeDirect
	// ModeCuFile goes through libcufile, even in its compatibility mode.
	ModeCuFile
	// ModeStaged goes through pinned host memory, and never loads libcufile.
	ModeStaged
)

var modeNames = []string{"auto", "direct", "cufile", "staged"}

func (m Mode) valid() bool { return m >= 0 && int(m) < len(modeNames) }

// forcesCuFile reports whether a failure of cuFile is the request's failure.
func (m Mode) forcesCuFile() bool { return m == ModeDirect || m == ModeCuFile }

func (m Mode) String() string {
	if !m.valid() {
		return fmt.Sprintf("Mode(%d)", int(m))
	}
	return modeNames[m]
}

// MarshalText implements encoding.TextMarshaler.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// UnmarshalText implements encoding.TextUnmarshaler.
func (m *Mode) UnmarshalText(text []byte) error {
	i := slices.Index(modeNames, strings.ToLower(string(text)))
	if i < 0 {
		return fmt.Errorf("unknown mode %q (use %s): %w", text, strings.Join(modeNames, ", "), fs.ErrInvalid)
	}
	*m = Mode(i)
	return nil
}

const (
	defaultStagingBytes = 128 << 20
	minStagingBytes     = 256 << 10
	maxStagingBytes     = 64 << 30
	defaultBlockBytes   = 2 << 20
	// Below this a copy to the GPU costs more in calls than in bytes.
	smallSlotBytes = 256 << 10
	slotsPerWorker = 2
)

// resolve checks c and fills in the defaults. It also returns the size of a staging buffer.
func (c Config) resolve() (_ Config, slotBytes int, err error) {
	if !c.Mode.valid() {
		return c, 0, fmt.Errorf("%s is not a mode: %w", c.Mode, fs.ErrInvalid)
	}
	c.StagingBytes = cmp.Or(c.StagingBytes, defaultStagingBytes)
	if c.StagingBytes < minStagingBytes || c.StagingBytes > maxStagingBytes {
		return c, 0, fmt.Errorf("StagingBytes is %d, outside the limits of %d to %d: %w",
			c.StagingBytes, minStagingBytes, int64(maxStagingBytes), fs.ErrInvalid)
	}
	if c.Mode == ModeDirect && c.IO.Cache == aio.CacheBuffered {
		return c, 0, fmt.Errorf("ModeDirect bypasses the page cache, and CacheBuffered asks for it: %w", fs.ErrInvalid)
	}
	c.IO.BlockSize = cmp.Or(c.IO.BlockSize, defaultBlockBytes)
	io, err := hostio.Config(c.IO).Resolve()
	if err != nil {
		return c, 0, err
	}
	const grain = hostmem.MaxAlign
	share := c.StagingBytes / 2 / slotsPerWorker // for one slot of each worker
	slot := max(int64(io.BlockSize+grain-1)&^(grain-1), smallSlotBytes)
	slot = min(slot, max(share/int64(io.Parallelism), smallSlotBytes), share) &^ (grain - 1)
	io.Parallelism = int(min(int64(io.Parallelism), share/slot))
	io.BlockSize = min(io.BlockSize, int(slot))
	c.IO = aio.Config(io)
	return c, int(slot), nil
}
