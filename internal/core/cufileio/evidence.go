package cufileio

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/route"
)

const trialBytes = 1 << 20

// trials keeps our trial reads apart, because cuFile's statistics are for the whole process.
var trials sync.Mutex

// Judge returns the path that cuFile takes for a registered file and, unless that is DMA, why not.
// cuFile succeeds either way, so success is no evidence.
func (s *Session) Judge(f *File) (route.Path, error) {
	_, direct := f.host.Descriptor()
	switch {
	case len(s.props.Storage) == 0:
		if err := s.Host.DMASupport(); err != nil {
			return route.CuFileCompat, err
		}
		return route.CuFileCompat, errors.New("cuFile has DMA for no kind of storage here, and runs in compatibility mode")
	case s.forcedCompat():
		return route.CuFileCompat, errors.New("cuFile's compatibility mode is forced, by CUFILE_FORCE_COMPAT_MODE or in cufile.json")
	case !direct:
		return route.CuFileUnverified, errors.New("the file is not open with O_DIRECT, which DMA needs")
	case !s.props.AllowCompat:
		return route.GDSDirect, nil
	}
	dma, err := s.trial(f)
	switch {
	case err != nil:
		return route.CuFileUnverified, fmt.Errorf("cuFile may go through host memory without saying so, and %w. "+
			"Set allow_compat_mode to false in cufile.json", err)
	case dma:
		return route.GDSDirect, nil
	default:
		return route.CuFileCompat, errors.New("cuFile's statistics show that it reads this file through host memory")
	}
}

func (s *Session) forcedCompat() bool {
	if forced, err := s.Lib.BoolParameter(cufile.ParamForceCompat); err == nil && forced {
		return true
	}
	return strings.EqualFold(os.Getenv("CUFILE_FORCE_COMPAT_MODE"), "true")
}

// trial reads the start of f, and reports whether cuFile counted that as DMA.
func (s *Session) trial(f *File) (dma bool, err error) {
	if level, err := s.Lib.StatsLevel(); err != nil || level < cufile.StatsPerGPU {
		return false, errors.New("its statistics are below level 3 (profile.cufile_stats)")
	}
	size, err := f.host.SizeHeld()
	if size = min(size, trialBytes) &^ (f.host.WriteAlign() - 1); err != nil || size == 0 || !f.host.Readable {
		return false, errors.New("the file has nothing for a trial read")
	}
	trials.Lock()
	defer trials.Unlock()
	if s.scratch == 0 {
		if s.scratch, err = s.Device.Alloc(trialBytes); err != nil {
			return false, fmt.Errorf("a trial read failed: %w", err)
		}
	}
	var before, after readCounts
	err = s.Device.Run(func() (err error) {
		if before, err = s.countReads(); err != nil {
			return err
		}
		if _, err = s.Lib.Read(f.handle, cufile.Address(s.scratch), size, 0, 0); err != nil {
			return err
		}
		after, err = s.countReads()
		return err
	})
	byDMA, byHost := after.dma > before.dma, after.host > before.host
	switch {
	case err != nil:
		return false, fmt.Errorf("a trial read failed: %w", err)
	case byDMA == byHost:
		return false, errors.New("its statistics do not single out a trial read")
	}
	return byDMA, nil
}

type readCounts struct{ dma, host uint64 }

func (s *Session) countReads() (c readCounts, err error) {
	stats, err := s.Lib.Stats(cufile.StatsPerGPU)
	for _, gpu := range stats.GPUs {
		c.dma += gpu.NVFSReads + gpu.P2PReads
		c.host += gpu.POSIXReads
	}
	return c, err
}
