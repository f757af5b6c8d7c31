package gguf

import (
	"fmt"
	"io/fs"

	"github.com/penstock-go/penstock/gds/weights"
)

// A Value has one of the types of [ValueType]. It stays encoded until it is asked for, so a load pays almost nothing for a
// vocabulary. Two values are == if they have the same type and content.
type Value = weights.Value

// ValueType is the Go types of the format's values. An array of arrays is a []Value.
type ValueType interface {
	uint8 | int8 | uint16 | int16 | uint32 | int32 | uint64 | int64 | float32 | float64 | bool | string |
		[]uint8 | []int8 | []uint16 | []int16 | []uint32 | []int32 | []uint64 | []int64 | []float32 | []float64 | []bool | []string |
		[]Value
}

// Get returns the value of a key of a model's TypedMetadata, which must have exactly the type T. The error matches [fs.ErrNotExist] if
// there is no such key, and [fs.ErrInvalid] if it has another type. Each call decodes an array anew.
func Get[T ValueType](metadata map[string]Value, key string) (T, error) {
	v := metadata[key]
	if v == nil {
		return *new(T), fmt.Errorf("gguf: metadata key %q: %w", key, fs.ErrNotExist)
	}
	value, ok := v.Any().(T)
	if !ok {
		return value, fmt.Errorf("gguf: metadata key %q is a %s, not a %T: %w", key, v.Type(), value, fs.ErrInvalid)
	}
	return value, nil
}
