package target

import "github.com/penstock-go/penstock/gds"

// Data is bytes in one of the two memories.
type Data struct {
	GPU  *gds.Buffer
	Host []byte
}

// Given reports whether d is any memory at all.
func (d Data) Given() bool { return d.GPU != nil || d.Host != nil }

// Len returns the length in bytes.
func (d Data) Len() int64 {
	if d.GPU != nil {
		return d.GPU.Len()
	}
	return int64(len(d.Host))
}

// Slice returns n bytes at off, which the caller knows to be within d.
func (d Data) Slice(off, n int64) (Data, error) {
	if d.GPU == nil {
		return Data{Host: d.Host[off : off+n : off+n]}, nil
	}
	view, err := d.GPU.Slice(off, n)
	return Data{GPU: view}, err
}

// Free is [gds.Buffer.Free]. Host memory is left to the garbage collector.
func (d Data) Free() error {
	if d.GPU == nil {
		return nil
	}
	return d.GPU.Free()
}
