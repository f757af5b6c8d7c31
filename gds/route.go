package gds

import (
	"slices"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/route"
)

// A Path is a way between a file and the GPU.
type Path string

const (
	// PathDirect is GPUDirect DMA, for which there is evidence: cuFile has a DMA driver, and either its
	// compatibility mode is off or its statistics showed DMA for a trial of that kind of call on the file's device.
	PathDirect Path = "gds-direct"
	// PathCompat is cuFile's compatibility mode, which goes through host memory.
	PathCompat Path = "cufile-compat"
	// PathUnverified is cuFile where it could do either, and does not say which.
	PathUnverified Path = "cufile-unverified"
	// PathStaged is our pipeline through pinned host memory.
	PathStaged Path = "staged"
)

// Reasons for a fallback, beside those of package aio.
const (
	// ReasonNoDMA is "no-dma": GPUDirect is missing, or there is no evidence of it for the file.
	ReasonNoDMA aio.Reason = route.NoDMA
	// ReasonCuFileUnavailable is "cufile-unavailable": libcufile is not built in, not found, or did not open.
	ReasonCuFileUnavailable aio.Reason = route.CuFileUnavailable
	// ReasonFileRefused is "file-refused": cuFile would not register the file.
	ReasonFileRefused aio.Reason = route.FileRefused
	// ReasonCuFileFailed is "cufile-failed": cuFile failed in a transfer, which was done again staged.
	ReasonCuFileFailed aio.Reason = route.CuFileFailed
	// ReasonCached is "cached": the data was in the page cache, which is faster than any disk.
	ReasonCached aio.Reason = route.Cached
)

// A Route counts a request's bytes by the path that really carried them.
type Route struct {
	Direct     int64 `json:"gds_direct"`
	Compat     int64 `json:"cufile_compat"`
	Unverified int64 `json:"cufile_unverified"`
	Staged     int64 `json:"staged"`

	// IO is the file side of the staged bytes, and of those for host memory. Its fallbacks are listed below, with the others.
	IO aio.Route `json:"io"`
	// Fallbacks has one entry for each reason that kept bytes off the first-choice path.
	Fallbacks []aio.Fallback `json:"fallbacks,omitempty"`
}

func (r Route) bytes() []int64 { return []int64{r.Direct, r.Compat, r.Unverified, r.Staged} }

// Path returns the path that carried the most bytes, or "" if none moved.
func (r Route) Path() Path {
	bytes := r.bytes()
	most := slices.Max(bytes)
	if most == 0 {
		return ""
	}
	return []Path{PathDirect, PathCompat, PathUnverified, PathStaged}[slices.Index(bytes, most)]
}

// String gives the paths in a few words, such as "staged (buffered via threads)".
func (r Route) String() string {
	paths := route.Describe(route.GDSDirect, r.bytes()...)
	switch {
	case r.IO.Direct+r.IO.Buffered+r.IO.Source == 0:
		return paths
	case r.Path() == "": // all went to host memory
		return r.IO.String()
	}
	return paths + " (" + r.IO.String() + ")"
}

// Add returns the route of two requests together.
func (r Route) Add(other Route) Route {
	return Route{
		Direct: r.Direct + other.Direct, Compat: r.Compat + other.Compat,
		Unverified: r.Unverified + other.Unverified, Staged: r.Staged + other.Staged,
		IO: r.IO.Add(other.IO), Fallbacks: route.Merge(r.Fallbacks, other.Fallbacks),
	}
}
