package safetensors

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"unicode/utf8"

	"github.com/penstock-go/penstock/internal/core/crc"
	"github.com/penstock-go/penstock/internal/tensor"
)

// dataAlign is where the data starts in the files that we write, so that all of it suits direct I/O.
const dataAlign = 4096

// A File is one to write.
type File struct {
	Name      string // within its folder. The caller sets it
	Header    []byte // with its length and padding
	Slots     []Slot // in the order in which the tensors were given
	DataBytes int64

	inFile     []*Slot
	blockBytes int64 // of its checksums
	sumsAt     int   // in the header
}

// A Slot is the place of a tensor in a File.
type Slot struct {
	tensor.Info
	Off, Bytes int64       // from the start of the data
	Sums       *crc.Blocks // from BeginSums on
}

// Size returns the length of a file whose header has been encoded.
func (f *File) Size() int64 { return int64(len(f.Header)) + f.DataBytes }

// BeginSums gives each slot the sums that its writes are to be added to, once the header has been encoded.
func (f *File) BeginSums() {
	for i := range f.Slots {
		s := &f.Slots[i]
		s.Sums = crc.NewBlocks(crc.Grid{Off: int64(len(f.Header)) + s.Off, Size: s.Bytes, BlockBytes: f.blockBytes})
	}
}

// CheckTensors reports what the format could not store.
func CheckTensors(tensors []tensor.Info, metadata map[string]string) error {
	seen := make(map[string]bool, len(tensors))
	var total int64
	for _, t := range tensors {
		size, err := tensor.ByteSize(t.DType, t.Shape)
		total += size
		switch {
		case err != nil:
		case t.DType.Bits() == 0:
			err = fmt.Errorf("it has the quantized type %s, which safetensors lacks", t.DType)
		case seen[t.Name]:
			err = errors.New("it is given twice")
		case t.Name == metadataKey || !utf8.ValidString(t.Name):
			err = errors.New("its name is reserved, or not UTF-8")
		case len(t.Shape) > tensor.MaxDimensions:
			err = fmt.Errorf("it has more than %d dimensions", tensor.MaxDimensions)
		case total > 1<<61 || size > 1<<61:
			err = errors.New("it ends beyond the largest offset")
		}
		if err != nil {
			return fmt.Errorf("tensor %q: %w", tensor.Clip(t.Name), err)
		}
		seen[t.Name] = true
	}
	for key, value := range metadata {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return fmt.Errorf("the metadata %q is not UTF-8", tensor.Clip(key))
		}
		if key == headerSumKey || key == blockSumsKey {
			return fmt.Errorf("the metadata %q is reserved", key)
		}
	}
	return nil
}

// LayOut deals the tensors, in order, into files with at most maxShardBytes of data, or into one for 0. A larger tensor has a file to itself.
func LayOut(tensors []tensor.Info, maxShardBytes int64) (files []File) {
	slots, shapes := make([]Slot, len(tensors)), make([]int64, 0, 2*len(tensors))
	for i, t := range tensors {
		shapes = append(shapes, t.Shape...)
		t.Shape = shapes[len(shapes)-len(t.Shape):]
		slots[i] = Slot{Info: t, Bytes: t.Size()}
	}
	for limit := maxShardBytes; len(slots) > 0 || len(files) == 0; {
		var f File
		var n int
		for ; n < len(slots) && (limit == 0 || n == 0 || f.DataBytes+slots[n].Bytes <= limit); n++ {
			f.DataBytes += slots[n].Bytes
		}
		f.Slots, slots = slots[:n], slots[n:]
		f.blockBytes = blockBytesFor(f.DataBytes)
		f.placeSlots()
		files = append(files, f)
	}
	return files
}

// placeSlots puts the widest first, so that every element is aligned for a reader that maps the file.
func (f *File) placeSlots() {
	f.inFile = make([]*Slot, len(f.Slots))
	for i := range f.Slots {
		f.inFile[i] = &f.Slots[i]
	}
	slices.SortStableFunc(f.inFile, func(a, b *Slot) int { return cmp.Compare(b.DType.Bits(), a.DType.Bits()) })
	var off int64
	for _, s := range f.inFile {
		s.Off = off
		off += s.Bytes
	}
}

// EncodeHeader ends by putting the header through the reader, so that no limit of that can refuse a committed file.
func (f *File) EncodeHeader(metadata map[string]string) error {
	b, err := f.appendMetadata(append(make([]byte, lengthBytes), '{'), metadata)
	if err != nil {
		return err
	}
	b = slices.Grow(b, 2*typicalEntryBytes*len(f.Slots))
	for _, s := range f.inFile {
		b = append(appendString(append(b, ','), s.Name), `:{"dtype":"`...)
		b = append(append(b, s.DType...), `","shape":`...)
		b = append(appendCounts(b, s.Shape...), `,"data_offsets":`...)
		b = append(appendCounts(b, s.Off, s.Off+s.Bytes), '}')
	}
	for b = append(b, '}'); len(b)%dataAlign != 0; {
		b = append(b, ' ')
	}
	if len(b)-lengthBytes > maxHeaderBytes {
		return fmt.Errorf("the header would be %d bytes, and the format's limit is %d: %w", len(b)-lengthBytes, maxHeaderBytes, fs.ErrInvalid)
	}
	binary.LittleEndian.PutUint64(b, uint64(len(b)-lengthBytes))
	f.Header = b
	f.sumHeader()
	if _, err := readHeader(bytes.NewReader(b), f.Size()); err != nil {
		return unloadable(err)
	}
	return nil
}

func (f *File) appendMetadata(b []byte, metadata map[string]string) ([]byte, error) {
	text, err := json.Marshal(metadata)
	if err != nil || len(metadata) == 0 {
		return append(f.appendBlankSums(b), '}'), err
	}
	return append(append(f.appendBlankSums(b), ','), text[1:]...), nil
}

func unloadable(err error) error {
	return fmt.Errorf("it could not be loaded again (%s): %w", err.Error(), fs.ErrInvalid)
}

// EncodeIndex fails for an index that the reader would refuse.
func EncodeIndex(files []File) ([]byte, error) {
	var index struct {
		Metadata struct {
			TotalSize int64 `json:"total_size"`
		} `json:"metadata"`
		WeightMap map[string]string `json:"weight_map"`
	}
	index.WeightMap = map[string]string{}
	for _, f := range files {
		for _, s := range f.Slots {
			index.WeightMap[s.Name] = f.Name
		}
		index.Metadata.TotalSize += f.DataBytes
	}
	text, err := json.MarshalIndent(index, "", "  ")
	if err != nil {
		return nil, err
	}
	text = append(text, '\n')
	if _, err := readIndex(bytes.NewReader(text), int64(len(text))); err != nil {
		return nil, unloadable(err)
	}
	return text, nil
}

// appendString appends what [json.Marshal] makes of s.
func appendString(b []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			quoted, _ := json.Marshal(s) // it takes any string
			return append(b, quoted...)
		}
	}
	return append(append(append(b, '"'), s...), '"')
}

// appendCounts appends a JSON array.
func appendCounts(b []byte, counts ...int64) []byte {
	b = append(b, '[')
	for i, n := range counts {
		if i > 0 {
			b = append(b, ',')
		}
		b = strconv.AppendInt(b, n, 10)
	}
	return append(b, ']')
}
