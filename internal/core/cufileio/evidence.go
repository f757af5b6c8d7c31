package cufileio

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/penstock-go/penstock/csrc/cufile"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/sysinfo"
)

// A Style is one of cuFile's three ways to move bytes.
type Style uint8

// The styles.
const (
	Blocking Style = iota
	Batched
	Streamed

	numStyles
)

// A Call is a kind of call to cuFile. One file system may serve some kinds by DMA, and others not.
type Call struct {
	Write bool
	Style Style
}

func (c Call) String() string {
	verb := "reads"
	if c.Write {
		verb = "writes"
	}
	return [numStyles]string{"", "batched ", "stream "}[c.Style] + verb
}

func (c Call) index() Style {
	if c.Write {
		return numStyles + c.Style
	}
	return c.Style
}

// A Verdict is the path that cuFile takes for one kind of call. It succeeds on any, so success is no evidence.
type Verdict struct {
	Path     route.Path
	Doubt    error           // why Path is not DMA
	Fallback *route.Fallback // Doubt, for a route
	// Likely marks an unverified path for which the mount promises DMA.
	Likely bool
	// POSIXMaxBytes is the largest call that goes through host memory whatever Path says.
	POSIXMaxBytes int64

	expires time.Time // of a verdict that another trial may better; zero for the others
}

// PathOf returns the path of a call of size bytes.
func (v *Verdict) PathOf(size int64) route.Path {
	if size <= v.POSIXMaxBytes {
		return route.CuFileCompat
	}
	return v.Path
}

func (v *Verdict) holds() bool {
	return v != nil && (v.expires.IsZero() || time.Now().Before(v.expires))
}

// retrialDelay keeps a trial that stays unclear from being made for every piece.
const retrialDelay = time.Second

func unproven(why error) Verdict {
	doubt := fmt.Errorf("cuFile may go through host memory without saying so, and %w. Set allow_compat_mode to false in cufile.json", why)
	return Verdict{Path: route.CuFileUnverified, Doubt: doubt}
}

func unprovenForNow(why error) Verdict {
	v := unproven(why)
	v.expires = time.Now().Add(retrialDelay)
	return v
}

// Verdict judges a kind of call on f, which the caller holds open.
func (f *File) Verdict(call Call) *Verdict {
	known := &f.verdicts[call.index()]
	if v := known.Load(); v.holds() {
		return v
	}
	v := f.judge(call)
	if v.Doubt != nil {
		v.Fallback = &route.Fallback{Reason: route.NoDMA, Detail: v.Doubt.Error()}
	}
	known.Store(&v)
	return &v
}

func (f *File) judge(call Call) Verdict {
	s := f.session
	_, direct := f.host.Descriptor()
	switch {
	case len(s.props.Storage) == 0:
		if err := s.Host.DMASupport(); err != nil {
			return Verdict{Path: route.CuFileCompat, Doubt: err}
		}
		return Verdict{Path: route.CuFileCompat, Doubt: errors.New("cuFile has DMA for no kind of storage here, and runs in compatibility mode")}
	case s.forcedCompat():
		return Verdict{Path: route.CuFileCompat, Doubt: errors.New("cuFile's compatibility mode is forced, by CUFILE_FORCE_COMPAT_MODE or in cufile.json")}
	case !direct:
		return Verdict{Path: route.CuFileUnverified, Doubt: errors.New("the file is not open with O_DIRECT, which DMA needs")}
	}
	disk := s.diskOf(f.host)
	// These two use POSIX for all else even with compatibility mode off, unless their own settings say otherwise.
	ignoresCompat := (disk.Type == "wekafs" || disk.Type == "gpfs") && call != Call{Style: Blocking}
	var v Verdict
	switch {
	case !s.props.AllowCompat && !ignoresCompat:
		v.Path = route.GDSDirect
	case s.Lib.Has("cuFileGetStatsL3"):
		v = disk.verdictByTrial(f, call)
	case ignoresCompat:
		v.Path = route.CuFileUnverified
		v.Doubt = fmt.Errorf("%s sends %s through host memory by default, and this cuFile has no statistics. Use cuFile 1.15 or later", disk.Type, call)
	default:
		v = unproven(errors.New("before 1.15 it has no statistics"))
		v.Likely = promisesDMA(disk.Volume, s.props.Storage)
	}
	v.POSIXMaxBytes = disk.POSIXMaxBytes
	return v
}

func (s *Session) forcedCompat() bool {
	if forced, err := s.Lib.BoolParameter(cufile.ParamForceCompat); err == nil && forced {
		return true
	}
	return strings.EqualFold(os.Getenv("CUFILE_FORCE_COMPAT_MODE"), "true")
}

// promisesDMA reports whether the mount is of a kind that NVIDIA supports, and cuFile has the driver for it.
func promisesDMA(v sysinfo.Volume, drivers []cufile.Storage) bool {
	has := func(s cufile.Storage) bool { return slices.Contains(drivers, s) }
	nvme := v.OnNVMe && (has(cufile.StorageNVMe) || has(cufile.StorageNVMeOF) || has(cufile.StorageNVMeP2P))
	switch v.Type {
	case "xfs":
		return nvme
	case "ext4":
		return nvme && slices.Contains(v.Options, "data=ordered")
	case "nfs", "nfs4":
		return has(cufile.StorageNFS) && slices.Contains(v.Options, "proto=rdma")
	case "lustre":
		return has(cufile.StorageLustre)
	}
	return false
}
