package safetensors

import (
	"slices"

	"github.com/penstock-go/penstock/internal/weights"
)

// LoadOptions refines a load. Its functions are called one at a time, on the goroutine that loads.
// Filter, Parts, Slice and Into are asked about every tensor before anything is read.
type LoadOptions struct {
	// Filter chooses the tensors to load. Nil means all.
	//
	// A tensor that the index lists and the shards lack fails the load only if Filter wants it. Its type and
	// shape are unknown, so Filter is asked about its name several times, with those of the other tensors.
	Filter func(Info) bool
	// Slice chooses the part of a tensor to load, or returns nil for all of it. See [Shard].
	Slice func(Info) (*Slice, error)
	// Into gives the caller's own memory for a tensor, which it sees as sliced. The memory must be at least
	// Size bytes long, and overlap no other tensor's. A load to a GPU takes host memory too. For the zero
	// Data, the load allocates.
	Into func(Info) (Data, error)
	// OnTensor is handed each tensor as soon as all of it has arrived. An error ends the load. If the load
	// fails, the tensors that were handed over are freed with the rest, once the transfers that use them
	// have ended. It is not for [Tensors].
	OnTensor func(Tensor) error
	// OnProgress is told how many of the bytes to load have arrived.
	OnProgress func(done, total int64)
	// Parts gives the tensors to make of a stored one, in place of Slice. If it gives none, Slice is asked.
	Parts func(Info) ([]Part, error)
	// ReadAheadBytes, for [Tensors], is the most bytes of tensors that the loop has not reached: 1 GiB by
	// default. A larger tensor is read alone.
	ReadAheadBytes int64
	// Variant chooses a folder's other weights, such as "fp16" for model.fp16.safetensors or its shards.
	Variant string
	// Verify says how much to compare with the checksums. A tensor is verified before it is handed over, and one that
	// differs ends the load with an error that matches [ErrChecksum].
	Verify Verify
	// OnDamage, if set, is given that error, with the stored tensor. If it returns nil, the load goes on, and delivers
	// the damaged bytes. It is called once for each damaged piece or part.
	OnDamage func(Info, error) error
}

// A Part is one tensor to make of a stored one, such as a rank's gate or up projection of a fused tensor.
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

// entries are those of a source, and give the loader's tensors their dtypes back.
type entries []Entry

// info has a shape of its own, which the caller may change.
func (all entries) info(t weights.Tensor) Info {
	return Info{t.Name, all[t.Entry].DType, slices.Clone(t.Shape)}
}

func (all entries) tensor(t weights.Tensor) Tensor { return Tensor{all.info(t), Data(t.Data)} }

// forLoader returns the options, which may be nil, in the loader's terms.
func (o *LoadOptions) forLoader(all entries) *weights.Options {
	if o == nil {
		return &weights.Options{}
	}
	w := weights.Callbacks[Info, Tensor, Slice, Data, Part]{
		Filter: o.Filter, Slice: o.Slice, Parts: o.Parts, Into: o.Into, OnTensor: o.OnTensor,
	}.Options(all.info, all.tensor)
	w.OnProgress, w.ReadAheadBytes = o.OnProgress, o.ReadAheadBytes
	w.Verify = weights.Verify(o.Verify)
	if o.OnDamage != nil {
		w.OnDamage = func(t weights.Tensor, err error) error { return o.OnDamage(all.info(t), err) }
	}
	return w
}
