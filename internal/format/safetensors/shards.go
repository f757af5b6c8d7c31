package safetensors

import (
	"errors"
	"fmt"
	"io/fs"
	"math/bits"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/record"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

// absentTensors are those that an index lists and its shards lack.
type absentTensors struct {
	index   string
	bases   []string  // of the shards, sorted
	missing []error   // by shard; nil for one that is there
	absent  weightMap // where the index puts them
	kinds   []tensor.Info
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

// readIndexed opens the shards, and takes from each the tensors that the index puts there.
func (r *reader) readIndexed(index *storage.Object) error {
	listed, err := readIndex(index, index.Size())
	if err != nil {
		return err
	}
	x := &absentTensors{index: index.Name(), bases: listed.shards()}
	x.missing = make([]error, len(x.bases))
	dir, _ := r.in.Split(x.index)
	r.expect(len(x.bases))
	err = r.ReadHeaders(func(i int) (int, error) {
		if err := r.readShard(i, r.in.Join(dir, x.bases[i])); errors.Is(err, fs.ErrNotExist) {
			x.missing[i] = err
		} else if err != nil {
			return 0, fmt.Errorf("shard %q: %w", tensor.Clip(x.bases[i]), err)
		}
		return len(r.headers[i].tensors), nil
	})
	if err == nil {
		err = r.checkOneSave()
	}
	if err != nil {
		return err
	}
	for i := range r.headers {
		h := &r.headers[i]
		kept := h.tensors[:0]
		var others []storedTensor
		for _, t := range h.tensors {
			if listed[t.Name] == x.bases[i] {
				kept = append(kept, t)
			} else {
				others = append(others, t)
			}
		}
		r.Entries, r.PassedOver = h.appendEntries(r.Entries, kept, i), h.appendEntries(r.PassedOver, others, i)
		h.tensors = nil
	}
	if len(r.Entries) < len(listed) {
		for _, e := range r.Entries {
			delete(listed, e.Name)
		}
		x.absent, x.kinds, r.Incomplete = listed, kindsOf(r.Entries), x.check
	}
	return nil
}

// check fails if filter wants one of the tensors. Nil wants all.
//
// Of such a tensor only the name is known. A filter that goes by type or size must not leave it out by
// accident, so it is asked as if the tensor were like each kind that is there.
func (x *absentTensors) check(in storage.FS, filter func(tensor.Info) bool) error {
	var first string
	var found bool
	for name := range x.absent {
		if err := in.Err(); err != nil {
			return err
		}
		wanted := func(like tensor.Info) bool {
			return filter(tensor.Info{Name: name, DType: like.DType, Shape: slices.Clone(like.Shape)})
		}
		if (!found || name < first) && (filter == nil || len(x.kinds) == 0 || slices.ContainsFunc(x.kinds, wanted)) {
			first, found = name, true
		}
	}
	if !found {
		return nil
	}
	i, _ := slices.BinarySearch(x.bases, x.absent[first])
	if x.missing[i] != nil {
		return fmt.Errorf("tensor %q: shard %q, %d of %d, is missing: %w%s", tensor.Clip(first), tensor.Clip(x.bases[i]), i+1, len(x.bases), x.missing[i], x.staleness(in))
	}
	return format.Malformed("the index disagrees with its shards, as when they come from different saves: "+
		"it puts tensor %q in %q, which does not have it%s", tensor.Clip(first), tensor.Clip(x.bases[i]), x.staleness(in))
}

// kindsOf returns one tensor of each dtype, number of dimensions and order of size.
func kindsOf(all []tensor.Entry) (kinds []tensor.Info) {
	const most = 256
	type kind struct {
		dtype                tensor.DType
		dimensions, sizeBits int
	}
	seen := map[kind]bool{}
	for _, e := range all {
		k := kind{e.DType, len(e.Shape), bits.Len64(uint64(e.Size()))}
		if !seen[k] && len(kinds) < most {
			seen[k], kinds = true, append(kinds, e.Info)
		}
	}
	return kinds
}

// staleness is the end of a message, if the folder suggests why the index does not fit.
func (x *absentTensors) staleness(in storage.FS) string {
	other := unindexedShard(in, x.index, x.bases)
	if other == "" {
		return ""
	}
	return fmt.Sprintf(". The folder has another whole set of shards, from %q on, so the index may be stale. Fetch the one that belongs to them", tensor.Clip(other))
}
