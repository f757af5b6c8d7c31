// Package gguffile writes GGUF files for tests, valid or not. It shares no code with the reader.
package gguffile

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"slices"
)

// A Key has a Go number, bool or string, a slice of one of those, an [Array] or a [Raw].
type Key struct {
	Name  string
	Value any
}

// An Array is an array of arrays.
type Array []any

// Raw is a value's type and its bytes, unchecked.
type Raw struct {
	Type  uint32
	Bytes []byte
}

// A Tensor has its shape outermost first.
type Tensor struct {
	Name  string
	Type  uint32
	Shape []int64
	Data  []byte
	Shift int64 // added to the offset that the header gives
}

// A File is version 3 with an alignment of 32, unless those are set. Alignment adds no key.
type File struct {
	Version   uint32
	Alignment int
	Keys      []Key
	Tensors   []Tensor
}

var order = binary.LittleEndian

// Bytes pads every tensor, as ggml does.
func (f File) Bytes() []byte {
	if f.Version == 0 {
		f.Version = 3
	}
	if f.Alignment == 0 {
		f.Alignment = 32
	}
	pad := func(b []byte) []byte { return append(b, make([]byte, (f.Alignment-len(b)%f.Alignment)%f.Alignment)...) }
	b := order.AppendUint32([]byte("GGUF"), f.Version)
	b = order.AppendUint64(order.AppendUint64(b, uint64(len(f.Tensors))), uint64(len(f.Keys)))
	for _, k := range f.Keys {
		b = appendValue(order.AppendUint32(appendValue(b, k.Name), typeOf(k.Value)), k.Value)
	}
	var data []byte
	for _, t := range f.Tensors {
		b = order.AppendUint32(appendValue(b, t.Name), uint32(len(t.Shape)))
		for _, n := range slices.Backward(t.Shape) {
			b = order.AppendUint64(b, uint64(n))
		}
		b = order.AppendUint64(order.AppendUint32(b, t.Type), uint64(int64(len(data))+t.Shift))
		data = pad(append(data, t.Data...))
	}
	return append(pad(b), data...)
}

// Split deals the tensors to parts of so many each, as llama-gguf-split does. Only the first has the keys.
func (f File) Split(tensors ...int) (parts []File) {
	rest := f.Tensors
	for i, n := range tensors {
		keys := []Key{{"split.no", uint16(i)}, {"split.count", uint16(len(tensors))}, {"split.tensors.count", int32(len(f.Tensors))}}
		if i == 0 {
			keys = append(keys, f.Keys...)
		}
		parts, rest = append(parts, File{Keys: keys, Tensors: slices.Clone(rest[:n])}), rest[n:]
	}
	return parts
}

// PartName is the name of part i, from 0.
func PartName(stem string, i, parts int) string {
	return fmt.Sprintf("%s-%05d-of-%05d.gguf", stem, i+1, parts)
}

var kinds = []reflect.Kind{
	reflect.Uint8, reflect.Int8, reflect.Uint16, reflect.Int16, reflect.Uint32, reflect.Int32, reflect.Float32,
	reflect.Bool, reflect.String, reflect.Slice, reflect.Uint64, reflect.Int64, reflect.Float64,
}

func typeOf(value any) uint32 {
	if raw, ok := value.(Raw); ok {
		return raw.Type
	}
	return uint32(slices.Index(kinds, reflect.TypeOf(value).Kind()))
}

func appendValue(b []byte, value any) []byte {
	switch value := value.(type) {
	case Raw:
		return append(b, value.Bytes...)
	case string:
		return append(order.AppendUint64(b, uint64(len(value))), value...)
	}
	v := reflect.ValueOf(value)
	if v.Kind() != reflect.Slice {
		b, _ = binary.Append(b, order, value)
		return b
	}
	element := v.Type().Elem().Kind()
	if element == reflect.Interface {
		element = reflect.Slice
	}
	b = order.AppendUint64(order.AppendUint32(b, uint32(slices.Index(kinds, element))), uint64(v.Len()))
	for i := range v.Len() {
		b = appendValue(b, v.Index(i).Interface())
	}
	return b
}
