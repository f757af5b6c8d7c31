package gguf

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"strconv"
	"strings"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/tensor"
)

// metadata is one file's keys and their values.
type metadata map[string]Value

// A Value is a number, a bool, a string, or an array of one of these or of arrays. It stays encoded until it is asked for, so a load pays almost
// nothing for a vocabulary. Two values are == if they have the same type and content.
type Value struct {
	kind    kind
	encoded string
}

// A kind is the file's number for the type of a value.
type kind uint32

const (
	kindString kind = 8
	kindArray  kind = 9

	lengthBytes    = 8
	arrayHeadBytes = 4 + lengthBytes
)

var kinds = [...]struct {
	name     string
	minBytes int // exact, except for strings and arrays
	decode   func(encoded string, count int) any
}{
	0: {"uint8", 1, decodeFixed[uint8]}, 1: {"int8", 1, decodeFixed[int8]},
	2: {"uint16", 2, decodeFixed[uint16]}, 3: {"int16", 2, decodeFixed[int16]},
	4: {"uint32", 4, decodeFixed[uint32]}, 5: {"int32", 4, decodeFixed[int32]},
	10: {"uint64", 8, decodeFixed[uint64]}, 11: {"int64", 8, decodeFixed[int64]},
	6: {"float32", 4, decodeFixed[float32]}, 12: {"float64", 8, decodeFixed[float64]},
	7:          {"bool", 1, decodeFixed[bool]},
	kindString: {"string", lengthBytes, decodeStrings},
	kindArray:  {"array", arrayHeadBytes, nil},
}

func (k kind) fixedSize() bool { return k != kindString && k != kindArray }

// Any returns the value for a type switch, or nil for the zero Value.
func (v Value) Any() any {
	if v.encoded == "" {
		return nil
	}
	if v.kind != kindArray {
		return reflect.ValueOf(kinds[v.kind].decode(v.encoded, 1)).Index(0).Interface()
	}
	element, count, encoded := splitArray(v.encoded)
	if element == kindArray {
		return v.first(count)
	}
	return kinds[element].decode(encoded, count)
}

// Type names the value's type as Go would, with the length of an array: "uint32", "[32000]string".
func (v Value) Type() string {
	switch {
	case v.encoded == "":
		return "nil"
	case v.kind == kindArray:
		element, count, _ := splitArray(v.encoded)
		return fmt.Sprintf("[%d]%s", count, kinds[element].name)
	}
	return kinds[v.kind].name
}

// How much of an array String shows.
const (
	shownElements = 8
	shownBytes    = 1000
)

// String is for people: it shows only the first elements of a long array, and says how many there are.
func (v Value) String() string {
	switch {
	case v.kind == kindString:
		return v.encoded[lengthBytes:]
	case v.kind != kindArray:
		return fmt.Sprint(v.Any())
	}
	element, count, _ := splitArray(v.encoded)
	var shown []string
	var length int
	for _, e := range v.first(min(count, shownElements)) {
		text := e.String()
		if element == kindString {
			text = strconv.Quote(tensor.Clip(text))
		}
		shown, length = append(shown, text), length+len(text)
		if length > shownBytes {
			break
		}
	}
	if len(shown) < count {
		shown = append(shown, fmt.Sprintf("... %d in all", count))
	}
	return "[" + strings.Join(shown, ", ") + "]"
}

// first returns the first n elements of an array.
func (v Value) first(n int) []format.Value {
	element, _, rest := splitArray(v.encoded)
	all := make([]format.Value, n)
	for i := range all {
		size := encodedSize(element, rest)
		all[i], rest = Value{element, rest[:size]}, rest[size:]
	}
	return all
}

// The functions below take only what the parser has checked.

func lengthAt(encoded string) int {
	return int(binary.LittleEndian.Uint64([]byte(encoded[:lengthBytes])))
}

func splitArray(encoded string) (element kind, count int, elements string) {
	return kind(binary.LittleEndian.Uint32([]byte(encoded[:4]))), lengthAt(encoded[4:]), encoded[arrayHeadBytes:]
}

// encodedSize returns the length of the value that encoded starts with.
func encodedSize(k kind, encoded string) int {
	switch k {
	case kindString:
		return lengthBytes + lengthAt(encoded)
	case kindArray:
		element, count, elements := splitArray(encoded)
		if element.fixedSize() {
			return arrayHeadBytes + count*kinds[element].minBytes
		}
		size := 0
		for range count {
			size += encodedSize(element, elements[size:])
		}
		return arrayHeadBytes + size
	}
	return kinds[k].minBytes
}

func decodeFixed[T uint8 | int8 | uint16 | int16 | uint32 | int32 | uint64 | int64 | float32 | float64 | bool](encoded string, count int) any {
	all := make([]T, count)
	_, _ = binary.Decode([]byte(encoded), binary.LittleEndian, all) // it is long enough
	return all
}

func decodeStrings(encoded string, count int) any {
	all := make([]string, count)
	for i := range all {
		end := lengthBytes + lengthAt(encoded)
		all[i], encoded = encoded[lengthBytes:end], encoded[end:]
	}
	return all
}
