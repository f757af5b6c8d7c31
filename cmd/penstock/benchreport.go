package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/dsconfig"
	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/tool/bench"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// A benchReport is what bench prints. Its JSON fields are a promise to scripts.
type benchReport struct {
	Schema      int            `json:"schema"`
	Operation   string         `json:"operation"`
	Cached      bool           `json:"cached"`
	RandomBytes int64          `json:"random_bytes,omitempty"`
	Bytes       int64          `json:"bytes"`
	Targets     []benchTarget  `json:"targets"`
	AIO         dsconfig.Block `json:"aio"`
	Engine      aio.Engine     `json:"engine"`
	Cache       aio.CacheMode  `json:"cache"`

	GBps      measure.Rate    `json:"gbps"`
	Samples   measure.Samples `json:"samples_gbps"`
	Spread    float64         `json:"spread"`
	IOPS      float64         `json:"iops,omitempty"`
	CPUCores  float64         `json:"cpu_cores"`
	Latency   benchLatency    `json:"latency"`
	Route     route           `json:"route"`
	Ceilings  []benchCeiling  `json:"ceilings"`
	Validated bool            `json:"validated"`
	Skipped   []string        `json:"skipped,omitempty"`
}

type benchTarget struct {
	Folder string `json:"folder"`
	Device string `json:"device"`
	model  string
}

// A benchLatency is about blocking calls that each move Bytes, with InFlight of them at once on each handle.
type benchLatency struct {
	Bytes    int64   `json:"bytes"`
	InFlight int     `json:"in_flight"`
	Calls    int     `json:"calls"`
	P50      float64 `json:"p50_us"`
	P90      float64 `json:"p90_us"`
	P99      float64 `json:"p99_us"`
	Max      float64 `json:"max_us"`
}

type benchCeiling struct {
	Name   bench.CeilingName `json:"name"`
	GBps   measure.Rate      `json:"gbps,omitempty"`
	Spread float64           `json:"spread,omitempty"`
	Error  string            `json:"error,omitempty"`
}

var ceilingTitles = map[bench.CeilingName]string{
	bench.DiskRead:   "disk, sequential O_DIRECT read",
	bench.DiskWrite:  "disk, O_DIRECT write and sync",
	bench.CacheRead:  "page cache, 16 threads into reused buffers",
	bench.PinnedCopy: "pinned copy over the GPU's link",
}

func newBenchReport(setup bench.Setup, work bench.Workload, handles []bench.Description, result bench.Result) benchReport {
	io, latency := handles[0].IO, result.Latency
	micros := func(p int) float64 { return float64(latency.Percentile(p)) / float64(time.Microsecond) }
	r := benchReport{
		Schema: 1, Operation: "write", Cached: result.Cached, RandomBytes: work.RandomBytes,
		Bytes: setup.Bytes * int64(len(handles)), AIO: blockFor(io, setup), Engine: io.Engine, Cache: io.Cache,
		GBps: result.Samples.Median(), Samples: result.Samples, Spread: result.Samples.Spread(),
		CPUCores: result.CPU.Seconds() / result.Elapsed.Seconds(), Route: routeOf(setup.GPU, result.Route), Validated: work.Validate,
		Skipped: result.Skipped,
		Latency: benchLatency{latency.BlockBytes, latency.Callers, len(latency.Times), micros(50), micros(90), micros(99), micros(100)},
	}
	if work.Read {
		r.Operation = "read"
	}
	if work.RandomBytes != 0 {
		pieces := (setup.Bytes + work.RandomBytes - 1) / work.RandomBytes
		r.IOPS = float64(r.GBps) * 1e9 / float64(setup.Bytes) * float64(pieces)
	}
	for i, t := range setup.Targets {
		target := benchTarget{t.Folder, hostID, handles[i].GPU}
		if setup.GPU {
			target.Device = gpuID(t.Device)
		}
		r.Targets = append(r.Targets, target)
	}
	for _, c := range result.Ceilings {
		ceiling := benchCeiling{Name: c.Name, GBps: c.Samples.Median(), Spread: c.Samples.Spread()}
		if c.Err != nil {
			ceiling.Error = c.Err.Error()
		}
		r.Ceilings = append(r.Ceilings, ceiling)
	}
	return r
}

func blockFor(io aio.Config, setup bench.Setup) dsconfig.Block {
	return dsconfig.Block{IO: hostio.Config(io), UseGDS: setup.ForcesCuFile()}
}

// flagsFor gives settings as the flags of bench.
func flagsFor(io aio.Config) string {
	block := sizeFlag(io.BlockSize)
	text := fmt.Sprintf("--block-size %s --queue-depth %d --io-parallel %d", &block, io.QueueDepth, io.Parallelism)
	if io.SingleSubmit {
		text += " --single-submit"
	}
	if io.SequentialRequests {
		text += " --sequential-requests"
	}
	return text
}

func (r benchReport) title() string {
	switch state := map[bool]string{true: "Cached", false: "Uncached"}[r.Cached]; {
	case r.Operation == "write":
		return "Write and sync of " + formatBytes(r.Bytes)
	case r.RandomBytes != 0:
		return fmt.Sprintf("%s read of %s, in random pieces of %s", state, formatBytes(r.Bytes), formatBytes(r.RandomBytes))
	default:
		return state + " read of " + formatBytes(r.Bytes)
	}
}

func (r benchReport) text() string {
	var b strings.Builder
	row := func(label, text string) { fmt.Fprintf(&b, "  %-9s %s\n", label, printable(text)) }
	fmt.Fprintf(&b, "%s: %s\n", r.title(), r.GBps)
	for _, t := range r.Targets {
		row("handle", strings.TrimSpace(fmt.Sprintf("%s and %s %s", t.Folder, t.Device, t.model)))
	}
	io := aio.Config(r.AIO.IO)
	if r.RandomBytes != 0 {
		io.BlockSize = int(r.RandomBytes)
	}
	row("settings", fmt.Sprintf("%s --engine %s --cache %s", flagsFor(io), r.Engine, r.Cache))
	row("speed", fmt.Sprintf("median of %s, from %.2f to %s, spread %.0f%%",
		english.Plural(len(r.Samples), "loop", ""), float64(slices.Min(r.Samples)), slices.Max(r.Samples), 100*r.Spread))
	if r.IOPS != 0 {
		row("", fmt.Sprintf("%.0f reads a second", r.IOPS))
	}
	for _, c := range r.Ceilings {
		if c.Error != "" {
			row("ceiling", fmt.Sprintf("%s: not measured: %s", ceilingTitles[c.Name], c.Error))
		} else {
			row("ceiling", fmt.Sprintf("%s: %s, spread %.0f%%; reached %.2f of it", ceilingTitles[c.Name], c.GBps, 100*c.Spread, float64(r.GBps/c.GBps)))
		}
	}
	l := r.Latency
	row("latency", fmt.Sprintf("p50 %.1f us, p90 %.1f us, p99 %.1f us, max %.1f us", l.P50, l.P90, l.P99, l.Max))
	row("", fmt.Sprintf("of %s for %s each, %d at a time, in a pass of their own",
		english.Plural(l.Calls, "blocking call", ""), formatBytes(l.Bytes), l.InFlight*len(r.Targets)))
	row("cpu", fmt.Sprintf("%.2f cores", r.CPUCores))
	row("route", r.Route.String())
	if r.Validated {
		row("validated", "every byte of every loop")
	}
	for _, note := range r.Skipped {
		row("skipped", note)
	}
	return b.String()
}
