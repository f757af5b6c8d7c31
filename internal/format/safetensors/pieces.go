package safetensors

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/record"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

// readPieces reads a folder of PyTorch's distributed checkpoint, whose shards are listed. Only one of ours has records.
func (r *reader) readPieces(dir string, listed []string) error {
	records, err := record.ReadAll(r.in.FilesOf(dir))
	switch {
	case errors.Is(err, record.ErrDamaged):
		return format.Malformed("%w", err)
	case err != nil && (len(listed) == 0 || !errors.Is(err, record.ErrNone)):
		return err
	case err == nil:
		r.SaveID = records[0].Mark()
	}
	bases, err := shardsOf(records, listed)
	if err != nil {
		return err
	}
	places := make([]map[string]record.Place, len(bases))
	r.expect(len(bases))
	err = r.ReadHeaders(func(i int) (int, error) {
		h := &r.headers[i]
		err := explainPickle(r.readShard(i, r.in.Join(dir, bases[i])), r.Files, i)
		if err == nil {
			err = h.checkMark(records, i)
		}
		if err == nil {
			places[i], err = h.takePlaces()
		}
		if err != nil {
			return 0, fmt.Errorf("shard %q: %w", bases[i], err)
		}
		return len(h.tensors), nil
	})
	if err != nil {
		return err
	}
	return r.join(places, records)
}

// shardsOf returns the files to open, in the order of the records if there are any.
func shardsOf(records []*record.Record, listed []string) ([]string, error) {
	if records == nil {
		return listed, nil
	}
	bases, ours := make([]string, len(records)), make(map[string]bool, len(records))
	for rank := range bases {
		bases[rank] = record.ShardName(rank)
		ours[bases[rank]] = true
	}
	if i := slices.IndexFunc(listed, func(base string) bool { return !ours[base] }); i >= 0 {
		return nil, format.Malformed("shard %q is of another save: this one had %d ranks", listed[i], len(records))
	}
	return bases, nil
}

func explainPickle(err error, files []*storage.Object, i int) error {
	start := make([]byte, 2)
	if errors.Is(err, tensor.ErrFormat) {
		_, _ = files[i].ReadAt(start, 0) // err stands, if this fails
	}
	if string(start) != "PK" {
		return err
	}
	return format.Malformed("it starts with a pickle. PyTorch puts one there for a value that is no tensor, such as a step, " +
		"and cannot read the file either. Save only tensors")
}

// checkMark keeps shards of different saves, and those of an unfinished one, from passing for a checkpoint.
func (h *header) checkMark(records []*record.Record, rank int) error {
	mark, marked := h.metadata[record.MarkKey]
	switch {
	case records == nil && marked:
		return record.ErrNone
	case records == nil:
		return nil
	case mark != records[rank].Mark():
		return format.Malformed("it is of another save than its record, %s", record.Name(rank))
	case h.sums.Blocks == nil:
		return format.Malformed("it has lost its checksums, so another program has written it again")
	}
	return nil
}

// takePlaces removes from the metadata what describes only this file. Without places, its tensors are whole.
func (h *header) takePlaces() (map[string]record.Place, error) {
	text, placed := h.metadata[record.PlacesKey]
	for _, key := range []string{record.PlacesKey, record.VersionKey, record.MarkKey} {
		delete(h.metadata, key)
	}
	if !placed {
		return nil, nil
	}
	places := make(map[string]record.Place, len(h.tensors))
	s := newScanner(strings.NewReader(text))
	s.within("field", record.PlacesKey, func() {
		s.object(func(name string) {
			var p record.Place
			s.object(func(key string) {
				switch key {
				case record.StartField:
					p.Start = s.counts(make([]int64, 0, 2), key, tensor.MaxDimensions)
				case record.ShapeField:
					p.Shape = s.counts(make([]int64, 0, 2), key, tensor.MaxDimensions)
				default:
					s.skip()
				}
			})
			places[name] = p
		})
		s.end()
	})
	return places, s.err
}

// A joiner puts tensors together from their pieces.
type joiner struct {
	*reader
	byName map[string]int
	stated []bool // by entry: a piece gives its whole shape
}

func (r *reader) join(places []map[string]record.Place, records []*record.Record) error {
	j := joiner{reader: r, byName: make(map[string]int, len(r.headers[0].tensors))}
	for i := range r.headers {
		h := &r.headers[i]
		for k := range h.tensors {
			t := &h.tensors[k]
			place, listed := places[i][t.Name]
			if places[i] == nil {
				place = record.Place(tensor.Whole(t.Shape))
			} else if !listed || len(place.Start) != len(t.Shape) {
				return format.Malformed("tensor %q: %s does not say where its piece of shape %v lies", tensor.Clip(t.Name), r.nameOf(i), t.Shape)
			}
			if err := j.add(t.Info, h.piece(t, i, place.Start), place.Shape); err != nil {
				return format.Malformed("tensor %q: its piece in %s %w", tensor.Clip(t.Name), r.nameOf(i), err)
			}
		}
		h.tensors, places[i] = nil, nil
	}
	for i := range r.Entries {
		e := &r.Entries[i]
		_, err := tensor.ByteSize(e.DType, e.Shape)
		if err == nil {
			err = e.CheckPieces(r.nameOf)
		}
		if err != nil {
			return format.Malformed("tensor %q: %w", tensor.Clip(e.Name), err)
		}
	}
	for _, each := range records {
		for _, name := range each.Replicated {
			if _, stored := j.byName[name]; !stored {
				return format.Malformed("tensor %q: rank %d took it to be on every rank, and the rank that was to store it did not have it: %w", tensor.Clip(name), each.Rank, fs.ErrInvalid)
			}
		}
	}
	return nil
}

func (r *reader) nameOf(file int) string { return r.Files[file].Name() }

// add takes a piece, and the whole shape if the piece states it. If none does, the tensor ends where its last piece ends.
func (j *joiner) add(of tensor.Info, p tensor.Piece, stated []int64) error {
	i, known := j.byName[of.Name]
	if !known {
		i, j.byName[of.Name] = len(j.Entries), len(j.Entries)
		whole := tensor.Info{Name: of.Name, DType: of.DType, Shape: make([]int64, len(of.Shape))}
		j.Entries, j.stated = append(j.Entries, tensor.Entry{Info: whole}), append(j.stated, false)
	}
	e := &j.Entries[i]
	e.Pieces = append(e.Pieces, p)
	switch {
	case of.DType != e.DType:
		return fmt.Errorf("is %s, and that in %s is %s", of.DType, j.nameOf(e.Pieces[0].File), e.DType)
	case len(of.Shape) != len(e.Shape):
		return fmt.Errorf("has %d dimensions, and that in %s has %d", len(of.Shape), j.nameOf(e.Pieces[0].File), len(e.Shape))
	case stated != nil && len(stated) != len(e.Shape):
		return fmt.Errorf("has %d dimensions, and says that the tensor has the shape %v", len(of.Shape), stated)
	case stated != nil && j.stated[i] && !slices.Equal(stated, e.Shape):
		return fmt.Errorf("says that it has the shape %v, and another says %v", stated, e.Shape)
	case stated != nil:
		e.Shape, j.stated[i] = stated, true
	}
	for d := 0; d < len(e.Shape) && !j.stated[i]; d++ {
		if p.Start[d] > math.MaxInt64-p.Shape[d] {
			return errors.New("ends beyond the largest index")
		}
		e.Shape[d] = max(e.Shape[d], p.Start[d]+p.Shape[d])
	}
	return nil
}
