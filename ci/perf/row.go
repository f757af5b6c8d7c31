package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/penstock-go/penstock/internal/tool/measure"
)

type role string

const (
	ours    role = "penstock"
	ceiling role = "ceiling"
	peer    role = "peer"
)

type unit string

const (
	gbps         unit = "GB/s"
	kiops        unit = "k reads/s"
	seconds      unit = "s"
	cpuPerGB     unit = "s/GB"
	teraflops    unit = "TFLOP/s"
	milliseconds unit = "ms"
	nanoseconds  unit = "ns"
	mebibytes    unit = "MiB"
	number       unit = ""
)

// A row is one measured figure.
type row struct {
	Name    string    `json:"name"`
	Role    role      `json:"role"`
	Unit    unit      `json:"unit"`
	Median  float64   `json:"median"`
	Samples []float64 `json:"samples,omitempty"`
	Note    string    `json:"note,omitempty"`
	Error   string    `json:"error,omitempty"`

	cold bool // has nothing to warm up
	slow bool // runs only -disk-rounds times
}

func speed(who role, name string) *row { return &row{Name: name, Role: who, Unit: gbps} }

func figure(name string, u unit) *row { return &row{Name: name, Role: ours, Unit: u} }

// beside returns a row for another figure of the same runs.
func (r *row) beside(what string, u unit) *row {
	return &row{Name: r.Name + ": " + what, Role: r.Role, Unit: u}
}

func (r *row) finish(err error) {
	if err != nil {
		r.Samples, r.Error = nil, strings.Join(strings.Fields(err.Error()), " ")
	}
	r.Median = float64(r.samples().Median())
}

// samples lends the statistics of package measure to figures of any unit.
func (r *row) samples() (s measure.Samples) {
	for _, sample := range r.Samples {
		s = append(s, measure.Rate(sample))
	}
	return s
}

// cells are the row's name, median, range and note, for a table.
func (r *row) cells() []string {
	if len(r.Samples) == 0 {
		return []string{r.Name, "not measured", "", r.Error}
	}
	spread := fmt.Sprintf("%s to %s (%d)", digits(slices.Min(r.Samples)), digits(slices.Max(r.Samples)), len(r.Samples))
	return []string{r.Name, r.Unit.format(r.Median), spread, r.Note}
}

func (u unit) format(x float64) string { return strings.TrimSpace(digits(x) + " " + string(u)) }

func digits(x float64) string {
	if x >= 100 {
		return fmt.Sprintf("%.0f", x)
	}
	if x >= 1 && x < 1.1 { // where a ratio is near its bound
		return fmt.Sprintf("%.4g", x)
	}
	return fmt.Sprintf("%.3g", x)
}

func sizeText(n int64) string { return strings.Replace(humanize.IBytes(uint64(n)), ".0 ", " ", 1) }

func millis(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }

// timed returns the speed at which work moved n bytes.
func timed(n int64, work func() error) (float64, error) {
	elapsed, err := measure.Time(work)
	return float64(measure.RateOf(n, elapsed)), err
}
