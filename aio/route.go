package aio

import "github.com/penstock-go/penstock/internal/core/route"

// A Route counts a request's bytes by the path that really carried them.
type Route struct {
	// Direct bytes used O_DIRECT, and Buffered ones the page cache.
	Direct   int64 `json:"direct"`
	Buffered int64 `json:"buffered"`

	// The same bytes, by engine. A plain read or write by a worker counts as Threads.
	Threads   int64 `json:"threads"`
	KernelAIO int64 `json:"kernel_aio"`
	Uring     int64 `json:"io_uring"`

	// Fallbacks has one entry for each reason that kept bytes off the first-choice path.
	Fallbacks []Fallback `json:"fallbacks,omitempty"`

	// Source bytes came from a [Source], and took none of the paths above.
	Source int64 `json:"source,omitempty"`
}

// String gives the paths in a few words, such as "direct via kernel-aio".
func (r Route) String() string {
	cache := route.Describe(route.Direct, r.Direct, r.Buffered, r.Source)
	if r.Direct+r.Buffered == 0 {
		return cache
	}
	return cache + " via " + route.Describe(route.Threads, r.Threads, r.KernelAIO, r.Uring)
}

// Add returns the route of two requests together.
func (r Route) Add(other Route) Route {
	return Route{
		Direct: r.Direct + other.Direct, Buffered: r.Buffered + other.Buffered,
		Threads: r.Threads + other.Threads, KernelAIO: r.KernelAIO + other.KernelAIO, Uring: r.Uring + other.Uring,
		Fallbacks: route.Merge(r.Fallbacks, other.Fallbacks), Source: r.Source + other.Source,
	}
}

// A Fallback has two fields: a Reason for programs, and a Detail string that gives people the cause.
type Fallback = route.Fallback

// A Reason is a string that names a kind of fallback. Package gds has further ones.
type Reason = route.Reason

const (
	// ReasonEngineUnavailable is "engine-unavailable": the kernel refused a better engine.
	ReasonEngineUnavailable Reason = route.EngineUnavailable
	// ReasonDirectRefused is "direct-refused": the file has no O_DIRECT, and went through the cache.
	ReasonDirectRefused Reason = route.DirectRefused
	// ReasonResidencyUnknown is "residency-unknown": the kernel would not say what is cached.
	ReasonResidencyUnknown Reason = route.ResidencyUnknown
	// ReasonUnaligned is "unaligned": the ends of a range went buffered or staged.
	ReasonUnaligned Reason = route.Unaligned
)

// Stats are the counters of a handle since it was made. Blocking calls count as requests.
type Stats struct {
	Reads        int64 `json:"reads"` // finished requests
	Writes       int64 `json:"writes"`
	BytesRead    int64 `json:"bytes_read"`
	BytesWritten int64 `json:"bytes_written"`
	Errors       int64 `json:"errors"`       // requests that failed or were cancelled; the end of a file is none
	InFlight     int64 `json:"in_flight"`    // requests that are pending now
	PinnedBytes  int64 `json:"pinned_bytes"` // page-locked host memory held now

	// By path: direct, buffered and source; threads, kernel-aio and io_uring; and the paths of package gds.
	// A request counts under each path that carried some of it.
	BytesByPath    map[string]int64 `json:"bytes_by_path"`
	RequestsByPath map[string]int64 `json:"requests_by_path"`

	Fallbacks map[Reason]int64 `json:"fallbacks"` // requests, by reason
}
