package weights

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/load"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A selection asks the options' functions about each entry, and collects the tensors to load.
type selection struct {
	opts    *LoadOptions
	to      target.Target
	tensors []load.Selected
	byName  map[string]int
}

// plan returns the reads of one load, and the place of each name among its tensors.
func (s *Source) plan(ctx context.Context, to target.Target, opts *LoadOptions) (*load.Plan, map[string]int, error) {
	if err := s.check(ctx, opts); err != nil {
		return nil, nil, err
	}
	entries, err := s.entriesNamed(opts.Names)
	if err != nil {
		return nil, nil, err
	}
	chosen := selection{opts, to, make([]load.Selected, 0, len(entries)), make(map[string]int, len(entries))}
	for _, e := range entries {
		if err := chosen.addEntry(e); err != nil {
			return nil, nil, fmt.Errorf("tensor %q: %w", tensor.Clip(e.Name), err)
		}
	}
	mode := to.Config().Mode
	plan, err := load.NewPlan(chosen.tensors, load.Rules{
		Verify: opts.Verify != VerifyNone, RequireSums: opts.Verify == VerifyAll, ExactReads: mode == gds.ModeCuFile || mode == gds.ModeDirect,
		Hashes: s.hashes(opts),
	})
	return plan, chosen.byName, err
}

// hashes returns what the server states of each file, or nil. A cached file that Penstock has verified, and that has not been
// written since, is hashed again only for VerifyAll or OnDamage, since a hash is several times slower than a local read.
func (s *Source) hashes(opts *LoadOptions) (all []load.FileHash) {
	for i, file := range s.model.Files {
		if file == nil || opts.Verify == VerifyNone {
			continue
		}
		if stated, checked := s.in.Digest(file.Name()); stated.Stated() && (!checked || opts.Verify == VerifyAll || opts.OnDamage != nil) {
			if all == nil {
				all = make([]load.FileHash, len(s.model.Files))
			}
			all[i] = load.FileHash{Digest: stated, Size: file.Size(), HeaderBytes: file.Size()}
		}
	}
	for i := 0; i < len(s.model.Entries) && all != nil; i++ {
		for _, piece := range s.model.Entries[i].Pieces {
			file := &all[piece.File]
			file.HeaderBytes, file.TensorBytes = min(file.HeaderBytes, piece.Off), file.TensorBytes+piece.Size
		}
	}
	for i := 0; i < len(s.model.PassedOver) && all != nil; i++ {
		for _, piece := range s.model.PassedOver[i].Pieces {
			all[piece.File].HeaderBytes = min(all[piece.File].HeaderBytes, piece.Off)
		}
	}
	return all
}

// confirm asks a server whether the model's files are still the versions that were opened, so that a load never returns
// shards from before and after an update.
func (s *Source) confirm(ctx context.Context, verify Verify) error {
	names := []string{s.found.Name}
	for _, file := range s.model.Files {
		if file != nil && file.Name() != s.found.Name {
			names = append(names, file.Name())
		}
	}
	return s.in.With(ctx).Confirm(names, verify != VerifyNone)
}

// check reports what keeps any load with these options from starting.
func (s *Source) check(ctx context.Context, opts *LoadOptions) error {
	switch {
	case ctx == nil:
		return nilctx.Err
	case s.model == nil || s.closed.Load():
		return fmt.Errorf("the source is not open: %w", fs.ErrClosed)
	case opts.ReadAheadBytes < 0:
		return fmt.Errorf("ReadAheadBytes is %d: %w", opts.ReadAheadBytes, fs.ErrInvalid)
	case opts.Verify < VerifyAuto || opts.Verify > VerifyNone:
		return fmt.Errorf("the option Verify is %d: %w", opts.Verify, fs.ErrInvalid)
	}
	if s.model.Incomplete != nil {
		return s.model.Incomplete(s.in.With(ctx), opts.wanted())
	}
	return nil
}

// wanted returns Names and Filter as one filter.
func (o *LoadOptions) wanted() func(Info) bool {
	if o.Names == nil {
		return o.Filter
	}
	names := slices.Sorted(slices.Values(o.Names))
	return func(t Info) bool {
		_, named := slices.BinarySearch(names, t.Name)
		return named && (o.Filter == nil || o.Filter(t))
	}
}

// entriesNamed returns entries in the model's order: all of them for nil. It fails if the host has no room to plan their load.
func (s *Source) entriesNamed(names []string) ([]*tensor.Entry, error) {
	var places []int
	if names == nil {
		for i := range s.model.Entries {
			places = append(places, i)
		}
	}
	for _, name := range names {
		place, found := s.placeOf(name)
		if !found {
			return nil, fmt.Errorf("the model has no tensor %q: %w", tensor.Clip(name), fs.ErrNotExist)
		}
		places = append(places, place)
	}
	slices.Sort(places)
	entries, pieces := make([]*tensor.Entry, 0, len(places)), 0
	for _, place := range slices.Compact(places) {
		entries = append(entries, &s.model.Entries[place])
		pieces += len(s.model.Entries[place].Pieces)
	}
	return entries, format.CheckRoomForTables(pieces)
}

func (s *Source) placeOf(name string) (place int, found bool) {
	s.indexing.Do(func() {
		s.places = make(map[string]int, len(s.model.Entries))
		for i := range s.model.Entries {
			s.places[s.model.Entries[i].Name] = i
		}
	})
	place, found = s.places[name]
	return place, found
}

func (s *selection) addEntry(e *tensor.Entry) (err error) {
	if s.opts.Filter != nil && !s.opts.Filter(copyOf(e.Info)) {
		return nil
	}
	var parts []Part
	if s.opts.Parts != nil {
		if parts, err = s.opts.Parts(copyOf(e.Info)); err != nil {
			return err
		}
	}
	if len(parts) == 0 {
		var only Part
		if s.opts.Slice != nil {
			if only.Slice, err = s.opts.Slice(copyOf(e.Info)); err != nil {
				return err
			}
		}
		return s.addPart(e, only)
	}
	for _, p := range parts {
		if err := s.addPart(e, p); err != nil {
			return err
		}
	}
	return nil
}

func (s *selection) addPart(e *tensor.Entry, p Part) error {
	cuts := p.More
	if p.Slice != nil {
		cuts = append([]Slice{*p.Slice}, cuts...)
	}
	box, err := tensor.Cut(e.Shape, cuts...)
	if err == nil {
		_, err = tensor.ByteSize(e.DType, box.Shape)
	}
	if err != nil {
		return fmt.Errorf("%w: %w", err, fs.ErrInvalid)
	}
	t := load.Selected{Entry: e, Start: box.Start, OnHost: p.OnHost || s.to.GPU == nil}
	t.Info = Info{Name: cmp.Or(p.Name, e.Name), DType: e.DType, Shape: box.Shape}
	if _, taken := s.byName[t.Name]; taken {
		return fmt.Errorf("two tensors would be named %q. Give each part a name of its own: %w", tensor.Clip(t.Name), fs.ErrInvalid)
	}
	if !tensor.Memory(p.Into).Given() && p.Into.Strides == nil && s.opts.Into != nil {
		if p.Into, err = s.opts.Into(copyOf(t.Info)); err != nil {
			return err
		}
	}
	if t.Data, err = s.fit(&t, p.Into); err != nil {
		return err
	}
	s.byName[t.Name] = len(s.tensors)
	s.tensors = append(s.tensors, t)
	return nil
}

// fit checks the caller's memory for a tensor, and returns the part of it that the tensor spans.
func (s *selection) fit(t *load.Selected, into Data) (Data, error) {
	memory := tensor.Memory(into)
	if !memory.Given() && into.Strides == nil {
		return Data{}, nil
	}
	need, err := tensor.SpanBytes(t.Info, into.Strides)
	switch {
	case err != nil:
	case memory.Len() < need:
		err = fmt.Errorf("it needs %d bytes, and was given %d", need, memory.Len())
	case into.GPU != nil && into.Host == nil && t.OnHost:
		err = errors.New("it goes to the host, and was given GPU memory")
	}
	if err != nil {
		return Data{}, fmt.Errorf("%w: %w", err, fs.ErrInvalid)
	}
	if err := s.to.Check(memory); err != nil {
		return Data{}, err
	}
	memory, err = memory.Slice(0, need)
	return Data{GPU: memory.GPU, Host: memory.Host, Strides: slices.Clone(into.Strides)}, err
}
