package safetensors

import "github.com/penstock-go/penstock/internal/weights"

// A Slice is the indices from Start up to End, which is not included, along one dimension of a tensor.
type Slice struct {
	Dim        int
	Start, End int64
}

// Shard returns a function for [LoadOptions.Slice] that gives one rank of world its part of each tensor
// along dim, which counts from the last dimension if it is negative.
//
// A dimension that does not divide is split as torch.tensor_split does it: the first ranks get one index
// more, and a rank may get none. A tensor that has no such dimension is loaded whole by every rank.
func Shard(dim, rank, world int) func(Info) (*Slice, error) {
	return func(t Info) (*Slice, error) {
		s, err := weights.Shard(t.Shape, dim, rank, world)
		return (*Slice)(s), err
	}
}
