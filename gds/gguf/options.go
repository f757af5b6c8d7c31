package gguf

import (
	"slices"

	"github.com/penstock-go/penstock/internal/weights"
)

// LoadOptions refines a load. Its functions are called one at a time, on the goroutine that loads.
// Filter, Parts, Slice and Into are asked about every tensor before anything is read.
type LoadOptions struct {
	// Filter chooses the tensors to load. Nil means all.
	Filter func(Info) bool
	// Slice chooses the part of a tensor to load, or returns nil for all of it. See [Shard].
	Slice func(Info) (*Slice, error)
	// Parts gives the tensors to make of a stored one, in place of Slice. If it gives none, Slice is asked.
	Parts func(Info) ([]Part, error)
	// Into gives the caller's own memory for a tensor, which it sees as sliced. The memory must be at least
	// Size bytes long, and overlap no other tensor's. A load to a GPU takes host memory too. For the zero
	// Data, the load allocates.
	Into func(Info) (Data, error)
	// OnTensor is handed each tensor as soon as all of it has arrived. An error ends the load. If the load
	// fails, the tensors that were handed over are freed with the rest. It is not for [Tensors].
	OnTensor func(Tensor) error
	// OnProgress is told how many of the bytes to load have arrived.
	OnProgress func(done, total int64)
	// ReadAheadBytes, for [Tensors], is the most bytes of tensors that the loop has not reached: 1 GiB by
	// default. A larger tensor is read alone.
	ReadAheadBytes int64
	// Variant chooses among a folder's models by the end of their names, such as "Q4_K_M", in any case.
	Variant string
}

// A Part is one tensor to make of a stored one, such as one expert of a layer's stack.
type Part struct {
	// Name is the stored tensor's by default. No two tensors of a load may have the same.
	Name string
	// Slice is nil for the whole tensor.
	Slice *Slice
	// Into is the caller's own memory. For the zero Data, [LoadOptions.Into] is asked.
	Into Data
	// OnHost keeps the part in host memory during a load to a GPU.
	OnHost bool
	// More cuts the part along further dimensions, as a mesh of ranks does.
	More []Slice
}

// A Slice is the indices from Start up to End, which is not included, along one dimension of a tensor.
// Along the last dimension both must be multiples of the elements in the type's [Type.Block].
type Slice struct {
	Dim        int
	Start, End int64
}

// Shard returns a function for [LoadOptions.Slice] that gives one rank of world its part of each tensor
// along dim, which counts from the last dimension if it is negative.
//
// A dimension that does not divide is split as torch.tensor_split does it, and a cut that then falls within
// a block fails the load. A tensor that has no such dimension is loaded whole by every rank.
func Shard(dim, rank, world int) func(Info) (*Slice, error) {
	return func(t Info) (*Slice, error) {
		s, err := weights.Shard(t.Shape, dim, rank, world)
		return (*Slice)(s), err
	}
}

// entries are those of a source, and give the loader's tensors their types back.
type entries []Entry

// info has a shape of its own, which the caller may change.
func (all entries) info(t weights.Tensor) Info {
	return Info{t.Name, all[t.Entry].Type, slices.Clone(t.Shape)}
}

func (all entries) tensor(t weights.Tensor) Tensor { return Tensor{all.info(t), Data(t.Data)} }

func (o *LoadOptions) forLoader(all entries) *weights.Options {
	w := weights.Callbacks[Info, Tensor, Slice, Data, Part]{
		Filter: o.Filter, Slice: o.Slice, Parts: o.Parts, Into: o.Into, OnTensor: o.OnTensor,
	}.Options(all.info, all.tensor)
	w.OnProgress, w.ReadAheadBytes = o.OnProgress, o.ReadAheadBytes
	return w
}
