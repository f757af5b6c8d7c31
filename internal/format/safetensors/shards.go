package safetensors

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

// absentTensors are those that an index lists and its shards lack.
type absentTensors struct {
	index   string
	bases   []string  // of the shards, sorted
	missing []error   // by shard; nil for one that is there
	absent  weightMap // where the index puts them
	kinds   format.Kinds
}

// readFileOrIndex reads a folder's single file, unless an index beside it lists that file together with others, as for a model
// with its multi-token head in a file of its own. Any other index is another save's, and is passed over as by transformers.
func (r *reader) readFileOrIndex(file *storage.Object, dir, base string) error {
	stem, variant, _ := strings.Cut(strings.TrimSuffix(base, FileSuffix), ".")
	index, err := r.in.Open(r.in.Join(dir, StandardNames(stem, variant)[1]))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission) { // a store that may not be listed denies what it lacks
		return r.readFile(file, base)
	} else if err != nil {
		return fmt.Errorf("the index beside it: %w", err)
	}
	defer index.Close()
	listed, err := readIndex(index, index.Size())
	if err != nil && !errors.Is(err, tensor.ErrFormat) {
		return fmt.Errorf("the index beside it: %w", err)
	}
	why := "is not valid"
	if shards := listed.shards(); len(shards) > 1 && slices.Contains(shards, base) {
		if err := r.readIndexed(index); err != nil || r.Incomplete == nil {
			return err
		}
		r.Close()
		*r.Model, why = format.Model{}, "lists tensors that the folder lacks"
	} else if err == nil {
		why = "lists other files"
	}
	if err := r.readFile(file, base); err != nil {
		return err
	}
	for _, e := range r.Entries {
		delete(listed, e.Name)
	}
	if err != nil || len(listed) > 0 {
		r.Warnings = append(r.Warnings, fmt.Sprintf("the index %s %s, so only %s is loaded. Name the index to load by that", index.Name(), why, base))
	}
	return nil
}

// checkOneSave compares the marks that Penstock's saves put in every shard.
func (r *reader) checkOneSave() error {
	first := -1
	for i := range r.headers {
		switch mark := r.headers[i].metadata[markKey]; {
		case mark == "":
		case first < 0:
			first = i
		case mark != r.headers[first].metadata[markKey]:
			return format.Malformed("%s and %s come from different saves", r.Files[first].Name(), r.Files[i].Name())
		}
	}
	return nil
}

func (r *reader) readIndexed(index *storage.Object) error {
	err := ReadSharded(r.in, index, r.Model, func(shards int) { r.headers = make([]header, shards) }, func(i int) (_ []tensor.Entry, err error) {
		h := &r.headers[i]
		if *h, err = readHeader(r.Files[i], r.Files[i].Size()); err != nil {
			return nil, err
		}
		defer func() { h.tensors = nil }()
		return h.appendEntries(nil, h.tensors, i), nil
	})
	if err != nil {
		return err
	}
	return r.checkOneSave()
}

// ReadSharded opens the shards that an index lists as m.Files, and takes from each the tensors that the index puts there.
// PyTorch's files have the same index. expect is told how many shards there are, and read returns the entries of one.
func ReadSharded(in storage.FS, index *storage.Object, m *format.Model, expect func(shards int), read func(file int) ([]tensor.Entry, error)) error {
	listed, err := readIndex(index, index.Size())
	if err != nil {
		return err
	}
	x := &absentTensors{index: index.Name(), bases: listed.shards()}
	x.missing, m.Files = make([]error, len(x.bases)), make([]*storage.Object, len(x.bases))
	dir, _ := in.Split(x.index)
	stored := make([][]tensor.Entry, len(x.bases))
	expect(len(x.bases))
	err = m.ReadHeaders(func(i int) (_ int, err error) {
		if m.Files[i], err = in.Open(in.Join(dir, x.bases[i])); err == nil {
			stored[i], err = read(i)
		}
		if errors.Is(err, fs.ErrNotExist) {
			x.missing[i] = err
		} else if err != nil {
			return 0, fmt.Errorf("shard %q: %w", tensor.Clip(x.bases[i]), err)
		}
		return len(stored[i]), nil
	})
	if err != nil {
		return err
	}
	for i := range stored {
		for _, e := range stored[i] {
			if listed[e.Name] == x.bases[i] {
				m.Entries = append(m.Entries, e)
			} else {
				m.PassedOver = append(m.PassedOver, e)
			}
		}
		stored[i] = nil
	}
	if len(m.Entries) < len(listed) {
		for _, e := range m.Entries {
			delete(listed, e.Name)
		}
		x.absent, x.kinds, m.Incomplete = listed, format.KindsOf(m.Entries), x.check
	}
	return nil
}

// check fails if filter wants one of the tensors. Nil wants all.
func (x *absentTensors) check(in storage.FS, filter func(tensor.Info) bool) error {
	first, found, err := x.kinds.FirstWanted(in, maps.Keys(x.absent), filter)
	if !found {
		return err
	}
	i, _ := slices.BinarySearch(x.bases, x.absent[first])
	if x.missing[i] != nil {
		return fmt.Errorf("tensor %q: shard %q, %d of %d, is missing: %w%s", tensor.Clip(first), tensor.Clip(x.bases[i]), i+1, len(x.bases), x.missing[i], x.staleness(in))
	}
	return format.Malformed("the index disagrees with its shards, as when they come from different saves: "+
		"it puts tensor %q in %q, which does not have it%s", tensor.Clip(first), tensor.Clip(x.bases[i]), x.staleness(in))
}

// staleness is the end of a message, if the folder suggests why the index does not fit.
func (x *absentTensors) staleness(in storage.FS) string {
	other := unindexedShard(in, x.index, x.bases)
	if other == "" {
		return ""
	}
	return fmt.Sprintf(". The folder has another whole set of shards, from %q on, so the index may be stale. Fetch the one that belongs to them", tensor.Clip(other))
}
