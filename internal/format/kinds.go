package format

import (
	"iter"
	"math/bits"
	"slices"

	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

// Kinds has one of a model's tensors for each dtype, number of dimensions and order of size.
type Kinds []tensor.Info

// KindsOf returns those of some entries.
func KindsOf(all []tensor.Entry) (kinds Kinds) {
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

// FirstWanted returns the first in the alphabet that filter wants, of tensors that cannot be loaded. Nil wants all.
//
// Of such a tensor only the name is known. A filter that goes by type or size must not leave it out by
// accident, so it is asked as if the tensor were like each kind that is there.
func (k Kinds) FirstWanted(in storage.FS, names iter.Seq[string], filter func(tensor.Info) bool) (first string, found bool, err error) {
	for name := range names {
		if err := in.Err(); err != nil {
			return "", false, err
		}
		wanted := func(like tensor.Info) bool {
			return filter(tensor.Info{Name: name, DType: like.DType, Shape: slices.Clone(like.Shape)})
		}
		if (!found || name < first) && (filter == nil || len(k) == 0 || slices.ContainsFunc(k, wanted)) {
			first, found = name, true
		}
	}
	return first, found, nil
}
