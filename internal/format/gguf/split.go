package gguf

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"reflect"
	"regexp"
	"strconv"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

const (
	partNumberKey  = "split.no"
	partCountKey   = "split.count"
	tensorCountKey = "split.tensors.count"
	maxParts       = math.MaxUint16
)

// A split is a part's place in its model.
type split struct {
	index   int // from 0, where names count from 1
	parts   int
	tensors int // in all the parts
}

func (s split) String() string {
	return fmt.Sprintf("part %d of %d of a model with %d tensors", s.index+1, s.parts, s.tensors)
}

// splitOf gives one part for a file that is a whole model.
func splitOf(m metadata) (s split, err error) {
	if _, given := m[partCountKey]; !given {
		return split{parts: 1}, nil
	}
	// Merging a model leaves the keys, with a count of 0.
	if s.parts, err = wholeNumber(m, partCountKey, maxParts); err != nil || s.parts <= 1 {
		return split{parts: 1}, err
	}
	if s.index, err = wholeNumber(m, partNumberKey, s.parts-1); err != nil {
		return s, err
	}
	s.tensors, err = wholeNumber(m, tensorCountKey, math.MaxInt32)
	return s, err
}

// wholeNumber takes an integer of any width, as writers differ.
func wholeNumber(m metadata, key string, most int) (int, error) {
	v, given := m[key]
	if !given {
		return 0, format.Malformed("the file is part of a split model, and has no %s", key)
	}
	if v.kind.fixedSize() {
		switch n := reflect.ValueOf(v.Any()); {
		case n.CanUint() && n.Uint() <= uint64(most):
			return int(n.Uint()), nil
		case n.CanInt() && n.Int() >= 0 && n.Int() <= int64(most):
			return int(n.Int()), nil
		}
	}
	return 0, format.Malformed("%s is %q, and must be a whole number from 0 to %d", key, tensor.Clip(v.String()), most)
}

var partPattern = regexp.MustCompile(`^(.*\D|)(\d+)(-of-(\d+)\D*)$`)

// siblingNames returns the names of all the parts, given that of one.
func siblingNames(name string, s split) ([]string, error) {
	found := partPattern.FindStringSubmatch(name)
	if found == nil {
		return nil, fmt.Errorf("the file is %s, and the other parts are missing: they are found by its name, "+
			"which has to end in -%05d-of-%05d.gguf. Rename or link the parts so: %w", s, s.index+1, s.parts, fs.ErrNotExist)
	}
	number, _ := strconv.Atoi(found[2]) // too many digits give a number that differs
	count, _ := strconv.Atoi(found[4])
	if number != s.index+1 || count != s.parts {
		return nil, format.Malformed("the file is named as part %s of %s, but it is %s", found[2], found[4], s)
	}
	names := make([]string, s.parts)
	for i := range names {
		names[i] = fmt.Sprintf("%s%0*d%s", found[1], len(found[2]), i+1, found[3])
	}
	return names, nil
}

// readParts reads the headers of all the parts of the model that named belongs to, and puts the parts into m.Files.
func readParts(in storage.FS, named *storage.Object, m *format.Model) ([]header, error) {
	h, err := readHeader(named, named.Size())
	if err != nil {
		return nil, err
	}
	s, err := splitOf(h.metadata)
	if err != nil || s.parts == 1 {
		m.Files = []*storage.Object{named}
		return []header{h}, err
	}
	dir, base := in.Split(named.Name())
	names, err := siblingNames(base, s)
	if err != nil {
		return nil, err
	}
	headers := make([]header, s.parts)
	m.Files = make([]*storage.Object, s.parts)
	m.Files[s.index], headers[s.index] = named, h
	err = m.ReadHeaders(func(i int) (_ int, err error) {
		if i == s.index {
			return len(h.entries), nil
		}
		if m.Files[i], err = in.Open(in.Join(dir, names[i])); err == nil {
			headers[i], err = readHeader(m.Files[i], m.Files[i].Size())
		}
		if err == nil {
			err = headers[i].checkPlace(split{i, s.parts, s.tensors})
		}
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return 0, fmt.Errorf("part %d of %d, %q, is missing: %w", i+1, s.parts, names[i], err)
		case err != nil:
			return 0, fmt.Errorf("part %q: %w", names[i], err)
		}
		return len(headers[i].entries), nil
	})
	if err != nil {
		return nil, err
	}
	return headers, checkTensors(headers, s.tensors)
}

const mixedParts = "the parts disagree, as when they come from different models: "

func (h *header) checkPlace(want split) error {
	switch got, err := splitOf(h.metadata); {
	case err != nil:
		return err
	case got.parts == 1:
		return format.Malformed(mixedParts+"this is a whole model, not %s", want)
	case got != want:
		return format.Malformed(mixedParts+"this is %s, not %s", got, want)
	}
	return nil
}

func checkTensors(all []header, want int) error {
	holder := map[string]int{}
	for i, p := range all {
		for _, e := range p.entries {
			if first, twice := holder[e.Name]; twice {
				return format.Malformed(mixedParts+"tensor %q is in both part %d and part %d", tensor.Clip(e.Name), first+1, i+1)
			}
			holder[e.Name] = i
		}
	}
	if len(holder) != want {
		return format.Malformed(mixedParts+"they have %d tensors, and %s is %d", len(holder), tensorCountKey, want)
	}
	return nil
}
