package safetensors

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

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

// takePlaces removes from the metadata what describes only this file. Without places, its tensors are whole.
func (h *header) takePlaces() (map[string]Place, error) {
	text, placed := h.metadata[placesKey]
	for _, key := range []string{placesKey, versionKey, markKey} {
		delete(h.metadata, key)
	}
	if !placed {
		return nil, nil
	}
	places := make(map[string]Place, len(h.tensors))
	s := newScanner(strings.NewReader(text))
	s.within("field", placesKey, func() {
		s.object(func(name string) {
			var p Place
			s.object(func(key string) {
				switch key {
				case "saved_offsets":
					p.Start = s.counts(make([]int64, 0, 2), key, tensor.MaxDimensions)
				case "penstock_shape":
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

// join adds the pieces of the headers to the entries. If wanted is set, there is an entry for each of its tensors already,
// other tensors are left out, and the pieces need to cover only its boxes.
func (r *reader) join(places []map[string]Place, wanted map[string][]tensor.Box) error {
	j := joiner{reader: r, byName: map[string]int{}}
	for i, e := range r.Entries {
		j.byName[e.Name], j.stated = i, append(j.stated, true)
	}
	for i := range r.headers {
		h := &r.headers[i]
		for k := range h.tensors {
			t := &h.tensors[k]
			if wanted != nil && wanted[t.Name] == nil {
				continue
			}
			place, listed := places[i][t.Name]
			if places[i] == nil {
				place = Place(tensor.Whole(t.Shape))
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
		if err == nil && wanted == nil {
			err = e.CheckPieces(r.nameOf)
		} else if err == nil {
			err = checkCovers(e, wanted[e.Name])
		}
		if err != nil {
			return format.Malformed("tensor %q: %w", tensor.Clip(e.Name), err)
		}
	}
	return nil
}

// checkCovers is for pieces that the commit has found not to overlap.
func checkCovers(e *tensor.Entry, boxes []tensor.Box) error {
	for _, box := range boxes {
		missing := tensor.Elements(box.Shape)
		for _, p := range e.Pieces {
			if !p.Within(e.Shape) {
				return fmt.Errorf("the piece %v is not within its shape %v", p.Box, e.Shape)
			}
			if p.Meets(box) {
				missing -= tensor.Elements(p.Common(box).Shape)
			}
		}
		if missing != 0 {
			return fmt.Errorf("the shards that the manifest names do not make up its part %v", box)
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
