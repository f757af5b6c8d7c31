package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/bits"
	"os"
	"runtime"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/target"
)

// namesModel goes by the name alone, so that a damaged model is an error and not a plain file.
func namesModel(in input) bool {
	if lower := strings.ToLower(in.name); strings.HasSuffix(lower, ".safetensors") || strings.HasSuffix(lower, ".safetensors.index.json") {
		return true
	}
	stat := os.Stat
	if in.fsys != nil {
		stat = func(name string) (fs.FileInfo, error) { return fs.Stat(in.fsys, name) }
	}
	info, err := stat(in.name)
	return err == nil && info.IsDir()
}

// A loadedModel is an input that is loaded as tensors.
type loadedModel struct {
	source        *weights.Source // nil if it has to be opened again
	checksums     bool
	verify        weights.Verify
	shard         *shard // nil for whole tensors
	uneven, whole int    // tensors whose dimension does not divide, and those that lack it

	arrived
	weights *weights.Model
	tensors []tensorReport
}

// measure returns how many bytes there are to load.
func (m *loadedModel) measure(entries []weights.Entry) (total int64, err error) {
	for _, e := range entries {
		bytes := e.Size()
		if m.shard != nil {
			if bytes, err = m.partOf(e.Info); err != nil {
				return 0, err
			}
		}
		total += bytes
	}
	return total, nil
}

// partOf returns how many of a tensor's bytes are this rank's.
func (m *loadedModel) partOf(t weights.Info) (int64, error) {
	slice, err := m.shard.slice(t)
	if slice == nil {
		m.whole++
		return t.Size(), err
	}
	indices := t.Shape[slice.Dim]
	if indices%int64(m.shard.WorldSize) != 0 {
		m.uneven++
	}
	// An index can be less than a byte, so this multiplies first.
	high, low := bits.Mul64(uint64(t.Size()), uint64(slice.End-slice.Start))
	part, _ := bits.Div64(high, low, uint64(max(indices, 1)))
	return int64(part), nil
}

func (m *loadedModel) load(ctx context.Context, mem memory, in input, progress *meter) (total int64, r route, err error) {
	opts := in.options()
	opts.OnProgress, opts.Verify = m.set, m.verify
	if m.shard != nil {
		opts.Slice = m.shard.slice
	}
	progress.watch(m)
	if m.source != nil {
		m.weights, err = m.source.Load(ctx, mem.Handle(), opts)
	} else {
		m.weights, err = weights.Load(ctx, mem.Handle(), in.name, opts)
	}
	if err != nil {
		return 0, r, in.explain(err)
	}
	m.tensors = make([]tensorReport, 0, len(m.weights.Tensors))
	for _, t := range m.weights.Tensors {
		m.tensors = append(m.tensors, describeTensor(t.Info, in.address))
		total += t.Size()
	}
	return total, routeOf(mem.GPU != nil, m.weights.Route), nil
}

func (m *loadedModel) hash(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(filesAtOnce, runtime.GOMAXPROCS(0)))
	for i, t := range m.weights.Tensors {
		group.Go(func() (err error) {
			m.tensors[i].SHA256, err = sha256Of(ctx, target.Data{GPU: t.GPU, Host: t.Host})
			return err
		})
	}
	return group.Wait()
}

func (m *loadedModel) writeText(b *bufio.Writer) {
	switch n := m.weights.Unverified; {
	case m.checksums && n == 0:
		fmt.Fprintln(b, "  crc32c  every byte verified")
	case n == 0 && len(m.tensors) > 0 && m.weights.Route.IO.Source > 0:
		fmt.Fprintln(b, "  hash    every file has the one that its source states")
	case m.checksums:
		fmt.Fprintf(b, "  crc32c  %d bytes unverified\n", n)
	}
	if s := m.shard; s != nil {
		fmt.Fprintf(b, "  shard   rank %d of %d (%s), along dimension %d\n", s.Rank, s.WorldSize, s.Launcher, s.Dim)
		if m.uneven > 0 {
			fmt.Fprintf(b, "  uneven  %d of %d tensors: the first ranks get one index more\n", m.uneven, len(m.tensors))
		}
		if m.whole > 0 {
			fmt.Fprintf(b, "  whole   %d of %d tensors: no such dimension, so every rank gets all\n", m.whole, len(m.tensors))
		}
	}
	for _, t := range m.tensors {
		if t.SHA256 != "" {
			writePrintable(b, "  sha256  "+t.SHA256+"  ", t.Name, fmt.Sprintf("  %s %v\n", t.DType, t.Shape))
		}
	}
}

// tensorsOf is nil only if no input is a model.
func tensorsOf(files []*loadedFile) (all []tensorReport) {
	for _, f := range files {
		if f.model != nil {
			if all = append(all, f.model.tensors...); all == nil {
				all = []tensorReport{}
			}
		}
	}
	return all
}

// A verifyFlag is the value of --verify.
type verifyFlag weights.Verify

var verifyNames = []string{weights.VerifyAuto: "auto", weights.VerifyAll: "all", weights.VerifyNone: "none"}

func (v *verifyFlag) Set(text string) error {
	i := slices.Index(verifyNames, text)
	if i < 0 {
		return errors.New("want auto, all or none")
	}
	*v = verifyFlag(i)
	return nil
}

func (v *verifyFlag) String() string { return verifyNames[*v] }

func (*verifyFlag) Type() string { return "level" }
