package safetensors

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/penstock-go/penstock/internal/tensor"
	"github.com/penstock-go/penstock/internal/testkit"
)

const oneByte = `{"dtype":"U8","shape":[1],"data_offsets":[0,1]}`

var check = testkit.Check

type members map[string]json.RawMessage

func decode[T members | tensor.DType | []int64 | map[string]string](t *testing.T, text []byte) (value T) {
	if text != nil {
		check(t, json.Unmarshal(text, &value))
	}
	return value
}

// FuzzParse reads the text as plain JSON, as a header and as an index, and compares with encoding/json.
func FuzzParse(f *testing.F) {
	f.Add(`{"a":`+oneByte+`,"__metadata__":{"k":"\ud83d\ude00\n"}} `, uint8(1))
	f.Add(`{"b":{"shape":[2,0],"x":[1e3,true,{}],"dtype":"F4","data_offsets":[0,0]}}`, uint8(0))
	f.Add(`{"metadata":{"total_size":1},"weight_map":{"a":"./s/t","b":"u"}}`, uint8(0))
	f.Fuzz(func(t *testing.T, text string, data uint8) {
		s := newScanner(strings.NewReader(text))
		s.skip()
		s.end()
		valid := json.Valid([]byte(text)) && utf8.ValidString(text)
		// We are stricter about surrogates, depth and the length of a number.
		excused := s.err != nil && (strings.Contains(s.err.Error(), "surrogate") || strings.Contains(s.err.Error(), "nested") || len(text) > 1024)
		if (s.err == nil) != valid && !excused {
			t.Fatalf("encoding/json says valid: %t; we say %v", valid, s.err)
		}
		compareHeader(t, text, int64(data))
		compareIndex(t, text)
	})
}

func accepted(t *testing.T, err error) bool {
	if err != nil && (!errors.Is(err, tensor.ErrFormat) || strings.ContainsFunc(err.Error(), func(r rune) bool { return r < ' ' })) {
		t.Fatalf("a bad error: %q", err)
	}
	return err == nil
}

func compareHeader(t *testing.T, text string, data int64) {
	content := slices.Concat(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), []byte(text), make([]byte, data))
	h, err := readHeader(bytes.NewReader(content), int64(len(content)))
	if !accepted(t, err) {
		return
	}
	top := decode[members](t, []byte(text))
	metadata := decode[map[string]string](t, top[metadataKey])
	if delete(top, metadataKey); len(top) != len(h.tensors) || !maps.Equal(metadata, h.metadata) {
		t.Fatalf("got %+v", h)
	}
	var end int64
	for _, e := range h.tensors {
		fields := decode[members](t, top[e.Name])
		if decode[tensor.DType](t, fields["dtype"]) != e.DType || !slices.Equal(decode[[]int64](t, fields["shape"]), e.Shape) ||
			!slices.Equal(decode[[]int64](t, fields["data_offsets"]), []int64{end, end + e.Size()}) || e.offset != int64(8+len(text))+end {
			t.Fatalf("got %+v", e)
		}
		end += e.Size()
	}
	if end != data {
		t.Fatalf("the tensors cover %d of %d bytes", end, data)
	}
}

func compareIndex(t *testing.T, text string) {
	got, err := readIndex(strings.NewReader(text), int64(len(text)))
	if !accepted(t, err) {
		return
	}
	want := decode[map[string]string](t, decode[members](t, []byte(strings.TrimPrefix(text, "\ufeff")))["weight_map"])
	if !maps.EqualFunc(got, want, func(a, b string) bool { return a == filepath.Clean(b) && filepath.IsLocal(a) }) {
		t.Fatalf("got %q, want %q", got, want)
	}
}
