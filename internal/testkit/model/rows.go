package model

import "math/rand/v2"

// Rows has the fields of aio.Rows, and converts to it.
type Rows struct{ Off, Size, Stride, Count int64 }

// RandomRows returns n sets of rows in a file of size bytes: narrow and wide, with gaps from none to wide,
// and runs of small neighbours. Some reach past the end of the file.
func RandomRows(seed uint64, n int, size int64) (all []Rows) {
	rng := rand.New(rand.NewPCG(seed, seed))
	upTo := func(limits ...int64) int64 { return rng.Int64N(limits[rng.IntN(len(limits))]) }
	for len(all) < n {
		r := Rows{Off: rng.Int64N(size), Size: 1 + upTo(4, 300, 9000, 500_000)}
		r.Stride = r.Size + upTo(1, 8, 2000, 30_000, 200_000)
		r.Count = upTo(3, 2+min((size-r.Off)/r.Stride, 5000), 2+min(size/r.Stride, 5000))
		all = append(all, r)
		for off, more := rng.Int64N(size), upTo(1, 1, 1, 20); more > 0; more-- {
			next := Rows{Off: off, Size: upTo(50, 70_000), Count: 1}
			all = append(all, next)
			off += next.Size
		}
	}
	return all
}

// Gather returns the rows of file, packed, as far as the file has them.
func (r Rows) Gather(file []byte) (packed []byte) {
	size := int64(len(file))
	for i := range r.Count {
		start := r.Off + i*r.Stride
		packed = append(packed, file[min(start, size):min(start+r.Size, size)]...)
	}
	return packed
}
