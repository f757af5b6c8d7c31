package safetensors

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/record"
	"github.com/penstock-go/penstock/internal/weights"
)

// A joined is the tensors of a checkpoint that many ranks saved, put together from their pieces.
type joined struct {
	entries   []Entry
	forLoader []weights.Entry
	byName    map[string]int
	stated    []bool // by entry: a piece gives its whole shape

	likelyPieces int
}

// openPieces opens a folder of PyTorch's distributed checkpoint. Only one of ours has records.
func (src *source) openPieces(in weights.FS, dir string, listed []string) error {
	records, err := record.ReadAll(in.FilesOf(dir))
	switch {
	case errors.Is(err, record.ErrDamaged):
		return malformed("%w", err)
	case err != nil && !errors.Is(err, record.ErrNone):
		return err
	}
	bases, err := shardsOf(records, listed)
	if err != nil {
		return err
	}
	places := make([]map[string]record.Place, len(bases))
	src.shards = make([]*shard, len(bases))
	err = weights.ReadHeaders(len(bases), func(i int) (err error) {
		name := in.Join(dir, bases[i])
		if src.shards[i], err = openShard(in, name); err != nil {
			return fmt.Errorf("shard %q: %w", bases[i], explainPickle(in, name, err))
		}
		if i >= weights.HeldObjects {
			src.shards[i].object.Close()
		}
		if err = src.shards[i].checkMark(records, i); err == nil {
			places[i], err = src.shards[i].takePlaces()
		}
		if err != nil {
			return fmt.Errorf("shard %q: %w", bases[i], err)
		}
		return nil
	})
	src.shards = slices.DeleteFunc(src.shards, func(sh *shard) bool { return sh == nil })
	if err != nil {
		return err
	}
	return src.join(dir, places, records)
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
		return nil, malformed("shard %q is of another save: this one had %d ranks", listed[i], len(records))
	}
	return bases, nil
}

func explainPickle(in weights.FS, name string, err error) error {
	start := make([]byte, 2)
	if file, openErr := in.Open(name); openErr == nil {
		_, _ = file.ReadAt(start, 0) // err stands, if this fails
		file.Close()
	}
	if string(start) != "PK" || !errors.Is(err, ErrFormat) {
		return err
	}
	return malformed("it starts with a pickle. PyTorch puts one there for a value that is no tensor, such as a step, " +
		"and cannot read the file either. Save only tensors")
}

// checkMark keeps shards of different saves, and those of an unfinished one, from passing for a checkpoint.
func (sh *shard) checkMark(records []*record.Record, rank int) error {
	mark, marked := sh.metadata[record.MarkKey]
	switch {
	case records == nil && marked:
		return record.ErrNone
	case records == nil:
		return nil
	case mark != records[rank].Mark():
		return malformed("it is of another save than its record, %s", record.Name(rank))
	case sh.sums.Blocks == nil:
		return malformed("it has lost its checksums, so another program has written it again")
	}
	return nil
}

// takePlaces removes from the metadata what describes only this file. Without places, its tensors are whole.
func (sh *shard) takePlaces() (map[string]record.Place, error) {
	text, placed := sh.metadata[record.PlacesKey]
	for _, key := range []string{record.PlacesKey, record.VersionKey, record.MarkKey} {
		delete(sh.metadata, key)
	}
	if !placed {
		return nil, nil
	}
	places := make(map[string]record.Place, len(sh.entries))
	s := newScanner(strings.NewReader(text))
	s.within("field", record.PlacesKey, func() {
		s.object(func(name string) {
			var p record.Place
			s.object(func(key string) {
				switch key {
				case record.StartField:
					p.Start = s.counts(make([]int64, 0, 2), key, maxDimensions)
				case record.ShapeField:
					p.Shape = s.counts(make([]int64, 0, 2), key, maxDimensions)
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

func (src *source) join(dir string, places []map[string]record.Place, records []*record.Record) error {
	n := len(src.shards[0].entries)
	j := &joined{entries: make([]Entry, 0, n), forLoader: make([]weights.Entry, 0, n), byName: make(map[string]int, n)}
	j.likelyPieces = min(len(src.shards), 8)
	objects := make([]*weights.Object, len(src.shards))
	for i, sh := range src.shards {
		objects[i] = sh.object
		for k := range sh.entries {
			e := &sh.entries[k]
			place, listed := places[i][e.Name]
			if places[i] == nil {
				place = record.Place{Start: origin[:len(e.Shape)], Shape: e.Shape}
			} else if !listed || len(place.Start) != len(e.Shape) {
				return malformed("tensor %q: %s does not say where its piece of shape %v lies", clip(e.Name), sh.name, e.Shape)
			}
			if err := j.add(e, sh.piece(e, i, place.Start), place.Shape); err != nil {
				return malformed("tensor %q: its piece in %s %w", clip(e.Name), sh.name, err)
			}
		}
		sh.entries = nil
	}
	for i := range j.entries {
		if err := j.finish(i, dir, objects); err != nil {
			return malformed("tensor %q: %w", clip(j.entries[i].Name), err)
		}
	}
	for _, r := range records {
		for _, name := range r.Replicated {
			if _, stored := j.byName[name]; !stored {
				return malformed("tensor %q: rank %d took it to be on every rank, and the rank that was to store it did not have it: %w", clip(name), r.Rank, fs.ErrInvalid)
			}
		}
	}
	src.joined = j
	return nil
}

// add takes a piece, and the whole shape if the piece states it. If none does, the tensor ends where its last piece ends.
func (j *joined) add(of *Entry, p weights.Piece, stated []int64) error {
	i, known := j.byName[of.Name]
	if !known {
		i, j.byName[of.Name] = len(j.entries), len(j.entries)
		whole := Entry{Info: Info{of.Name, of.DType, make([]int64, len(of.Shape))}, File: of.File, Offset: of.Offset}
		j.entries, j.stated = append(j.entries, whole), append(j.stated, false)
		j.forLoader = append(j.forLoader, weights.Entry{Pieces: make([]weights.Piece, 0, j.likelyPieces)})
	}
	e := &j.entries[i]
	switch {
	case of.DType != e.DType:
		return fmt.Errorf("is %s, and that in %s is %s", of.DType, e.File, e.DType)
	case len(of.Shape) != len(e.Shape):
		return fmt.Errorf("has %d dimensions, and that in %s has %d", len(of.Shape), e.File, len(e.Shape))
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
	j.forLoader[i].Pieces = append(j.forLoader[i].Pieces, p)
	return nil
}

func (j *joined) finish(i int, dir string, objects []*weights.Object) (err error) {
	e, pieces := &j.entries[i], j.forLoader[i].Pieces
	if e.size, err = byteSize(e.DType, e.Shape); err != nil {
		return err
	}
	if len(pieces) > 1 {
		e.File, e.Offset = dir, 0
	}
	j.forLoader[i] = weights.Entry{Name: e.Name, Block: e.DType.block(), Shape: e.Shape, Size: e.size, Pieces: pieces}
	return j.forLoader[i].CheckPieces(objects)
}
