package safetensors

import (
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

const (
	lengthBytes       = 8
	maxHeaderBytes    = 100_000_000
	typicalEntryBytes = 80
	metadataKey       = "__metadata__"
)

// A storedTensor is a tensor as one file's header describes it.
type storedTensor struct {
	tensor.Info
	offset, size int64 // from the start of the file
	firstBlock   int64 // among the checksums of its file
}

type header struct {
	tensors  []storedTensor // in the order of their bytes
	metadata map[string]string
	sums     tensor.Sums // of all the tensors, in their order
}

// readHeader checks all that can be checked without reading the data of a file of size bytes.
func readHeader(file io.ReaderAt, size int64) (header, error) {
	start := make([]byte, min(size, format.StartBytes))
	if _, err := file.ReadAt(start, 0); err != nil && (len(start) > 0 || !errors.Is(err, io.EOF)) {
		return header{}, err
	}
	h, err := parseHeader(file, start, size)
	if errors.Is(err, tensor.ErrFormat) {
		return header{}, cmp.Or(format.Diagnose(start, Format), err)
	}
	return h, err
}

func parseHeader(file io.ReaderAt, start []byte, size int64) (h header, err error) {
	if size < lengthBytes {
		return h, format.Truncated(size, lengthBytes)
	}
	length := binary.LittleEndian.Uint64(start)
	if length > maxHeaderBytes {
		return h, format.Malformed("this is not a safetensors file: its header would be %d bytes, and the limit is %d", length, maxHeaderBytes)
	}
	dataStart := lengthBytes + int64(length)
	if dataStart > size {
		return h, format.Truncated(size, dataStart)
	}
	var text io.Reader = storage.Section(file, lengthBytes, int64(length))
	summed := newHeaderSum(start, text)
	if summed != nil {
		text = summed
	}
	s := newScanner(text)
	likely := likelyEntries(int64(length))
	seen := make(map[string]bool, likely)
	h.tensors = make([]storedTensor, 0, likely)
	s.object(func(name string) {
		switch {
		case seen[name]:
			s.fail("the header has %q twice", tensor.Clip(name))
		case name == metadataKey:
			s.within("field", name, func() { h.metadata = s.stringMap(0, nil) })
		default:
			s.within("tensor", name, func() { h.tensors = append(h.tensors, s.entry(name)) })
		}
		seen[name] = true
	})
	if s.end(); s.err != nil {
		return h, s.err
	}
	if err := place(h.tensors, dataStart, size); err != nil {
		return h, err
	}
	return h, h.takeSums(summed, dataStart)
}

// likelyEntries guesses the tensors in some JSON, as growing their tables would take a third of the time.
// The bound is for a header that is mostly something else.
func likelyEntries(bytes int64) int { return int(min(bytes/typicalEntryBytes, 1<<12)) }

// stringMap stores what check makes of each value, if check is set.
func (s *scanner) stringMap(likely int, check func(key, value string) string) map[string]string {
	if s.null() {
		return nil
	}
	m := make(map[string]string, likely)
	s.object(func(key string) {
		if c, _ := s.peek(); c != '"' {
			s.fail("the value of %q is not a string", tensor.Clip(key))
		}
		value, before := s.text(), len(m)
		if check != nil {
			value = check(key, value)
		}
		m[key] = value
		if len(m) == before {
			s.fail("it has %q twice", tensor.Clip(key))
		}
	})
	return m
}

var entryFields = [...]string{"dtype", "shape", "data_offsets"}

// entry leaves offset counted from the start of the data.
func (s *scanner) entry(name string) storedTensor {
	e := storedTensor{Info: tensor.Info{Name: name}}
	offsets := make([]int64, 0, 2)
	var seen [len(entryFields)]bool
	s.object(func(key string) {
		field := slices.Index(entryFields[:], key)
		if field < 0 {
			s.skip()
			return
		}
		if seen[field] {
			s.fail("it has %s twice", key)
		}
		switch seen[field] = true; key {
		case "dtype":
			e.DType = tensor.DType(s.text())
		case "shape":
			s.shape = s.counts(s.shape[:0], key, tensor.MaxDimensions)
			e.Shape = append(make([]int64, 0, len(s.shape)), s.shape...)
		default:
			offsets = s.counts(offsets[:0], key, 2)
		}
	})
	if missing := slices.Index(seen[:], false); missing >= 0 {
		s.fail("it has no %s", entryFields[missing])
	}
	var err error
	switch e.size, err = tensor.ByteSize(e.DType, e.Shape); {
	case len(offsets) != 2:
		s.fail("its data_offsets are not two numbers")
	case e.DType.Bits() == 0:
		s.fail("unknown dtype %q", tensor.Clip(string(e.DType)))
	case err != nil:
		s.fail("%w", err)
	case offsets[1]-offsets[0] != e.size:
		s.fail("its dtype and shape make %d bytes, but its data_offsets are [%d %d]", e.size, offsets[0], offsets[1])
	default:
		e.offset = offsets[0]
	}
	return e
}

func (s *scanner) counts(all []int64, field string, most int) []int64 {
	s.array(func() {
		if len(all) == most {
			s.fail("its %s has more than %d numbers", field, most)
		}
		all = append(all, s.count())
	})
	return all
}

// place sorts the entries, which must cover the data exactly, and counts their offsets from the file's start.
func place(entries []storedTensor, dataStart, size int64) error {
	slices.SortStableFunc(entries, func(a, b storedTensor) int {
		return cmp.Or(cmp.Compare(a.offset, b.offset), cmp.Compare(a.size, b.size))
	})
	var end int64
	for i := range entries {
		e := &entries[i]
		switch {
		case e.offset > end:
			return format.Malformed("tensor %q starts at %d, and leaves a gap after %d", tensor.Clip(e.Name), e.offset, end)
		case e.offset < end:
			return format.Malformed("tensor %q overlaps tensor %q", tensor.Clip(e.Name), tensor.Clip(entries[i-1].Name))
		case e.size > math.MaxInt64-dataStart-end:
			return format.Malformed("tensor %q ends beyond the largest offset", tensor.Clip(e.Name))
		}
		end += e.size
		e.offset += dataStart
	}
	switch end += dataStart; {
	case end > size:
		return format.Truncated(size, end)
	case end < size:
		return format.Malformed("the file has %d bytes after its last tensor", size-end)
	}
	return nil
}
