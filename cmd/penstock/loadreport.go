package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tool/measure"
)

// A loadReport is what load prints. Its JSON fields are a promise to scripts.
type loadReport struct {
	Schema int    `json:"schema"`
	Device string `json:"device"`
	speed
	Files   []*loadedFile  `json:"files"`
	Shard   *shard         `json:"shard,omitempty"`
	Tensors []tensorReport `json:"tensors,omitzero"`
}

func (r loadReport) writeJSON(ctx context.Context, w io.Writer) error {
	tensors := r.Tensors
	r.Tensors = nil
	s := startJSON(ctx, w, r)
	if tensors != nil {
		s.tensors(len(tensors), func(i int) tensorReport { return tensors[i] })
	}
	return s.end()
}

type loadedFile struct {
	Path string `json:"path"`
	speed
	Route      route  `json:"route"`
	SHA256     string `json:"sha256,omitempty"`
	Unverified *int64 `json:"unverified_bytes,omitempty"` // of a model

	input       input
	skipsChecks bool
	buffer      target.Buffer // of a plain file
	model       *loadedModel  // or nil for a plain file
}

type speed struct {
	Bytes   int64        `json:"bytes"`
	Seconds float64      `json:"seconds"`
	GBps    measure.Rate `json:"gbps"`
}

func speedOf(n int64, elapsed time.Duration) speed {
	return speed{Bytes: n, Seconds: elapsed.Seconds(), GBps: measure.RateOf(n, elapsed)}
}

func (s speed) String() string {
	size := fmt.Sprintf("%d bytes", s.Bytes)
	if s.Bytes >= 1<<10 {
		size += " (" + formatBytes(s.Bytes) + ")"
	}
	return fmt.Sprintf("%s in %.3f s, %s", size, s.Seconds, s.GBps)
}

func (r loadReport) subject() string {
	var parts []string
	if r.Tensors != nil {
		parts = append(parts, english.Plural(len(r.Tensors), "tensor", ""))
	}
	var plain int
	for _, f := range r.Files {
		if f.model == nil {
			plain++
		}
	}
	if plain > 0 {
		parts = append(parts, english.Plural(plain, "file", ""))
	}
	return strings.Join(parts, " and ")
}

func (r loadReport) writeText(w io.Writer, mem memory) error {
	b := bufio.NewWriter(w)
	for _, f := range r.Files {
		fmt.Fprintf(b, "%s: %s\n  route   %s\n", printable(f.Path), f.speed, printable(f.Route.String()))
		if f.SHA256 != "" {
			fmt.Fprintf(b, "  sha256  %s\n", f.SHA256)
		}
		if f.model != nil {
			f.model.writeText(b)
		}
	}
	fmt.Fprintf(b, "Loaded %s into %s: %s\n", r.subject(), mem, r.speed)
	return b.Flush()
}
