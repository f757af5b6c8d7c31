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
	"unicode/utf8"

	"github.com/penstock-go/penstock/internal/core/crc"
	"github.com/penstock-go/penstock/internal/record"
)

// dataAlign is where the data starts in the files that we write, so that all of it suits direct I/O.
const dataAlign = 4096

// An image is a file to write.
type image struct {
	base      string
	header    []byte // with its length and padding
	slots     []slot // in the order in which the tensors were given
	inFile    []*slot
	dataBytes int64

	blockBytes int64 // of its checksums, if it has any
	sumsAt     int   // in the header
}

// A slot is the place of a tensor in an image.
type slot struct {
	Info
	off, size int64 // from the start of the data
	sums      *crc.Blocks
}

func (img *image) size() int64 { return int64(len(img.header)) + img.dataBytes }

func checkTensors(tensors []Info, metadata map[string]string) error {
	seen := make(map[string]bool, len(tensors))
	var total int64
	for _, t := range tensors {
		size, err := byteSize(t.DType, t.Shape)
		total += size
		switch {
		case err != nil:
		case seen[t.Name]:
			err = errors.New("it is given twice")
		case t.Name == metadataKey || !utf8.ValidString(t.Name):
			err = errors.New("its name is reserved, or not UTF-8")
		case len(t.Shape) > maxDimensions:
			err = fmt.Errorf("it has more than %d dimensions", maxDimensions)
		case total > 1<<61:
			err = errors.New("it ends beyond the largest offset")
		}
		if err != nil {
			return fmt.Errorf("tensor %q: %w", clip(t.Name), err)
		}
		seen[t.Name] = true
	}
	for key, value := range metadata {
		if !utf8.ValidString(key) || !utf8.ValidString(value) {
			return fmt.Errorf("the metadata %q is not UTF-8", clip(key))
		}
		if key == headerSumKey || key == blockSumsKey {
			return fmt.Errorf("the metadata %q is reserved. Set Checksums", key)
		}
	}
	return nil
}

// layOut deals the tensors, in order, into files with at most MaxShardBytes of data. A larger tensor has a file to itself.
func layOut(tensors []Info, opts *SaveOptions) (images []image) {
	slots, shapes := make([]slot, len(tensors)), make([]int64, 0, 2*len(tensors))
	for i, t := range tensors {
		shapes = append(shapes, t.Shape...)
		t.Shape = shapes[len(shapes)-len(t.Shape):]
		slots[i] = slot{Info: t, size: t.Size()}
	}
	for limit := opts.MaxShardBytes; len(slots) > 0 || len(images) == 0; {
		var img image
		var n int
		for ; n < len(slots) && (limit == 0 || n == 0 || img.dataBytes+slots[n].size <= limit); n++ {
			img.dataBytes += slots[n].size
		}
		img.slots, slots = slots[:n], slots[n:]
		if opts.Checksums {
			img.blockBytes = blockBytesFor(img.dataBytes)
		}
		img.placeSlots()
		images = append(images, img)
	}
	return images
}

// placeSlots puts the widest first, so that every element is aligned for a reader that maps the file.
func (img *image) placeSlots() {
	img.inFile = make([]*slot, len(img.slots))
	for i := range img.slots {
		img.inFile[i] = &img.slots[i]
	}
	slices.SortStableFunc(img.inFile, func(a, b *slot) int { return cmp.Compare(b.DType.Bits(), a.DType.Bits()) })
	var off int64
	for _, s := range img.inFile {
		s.off = off
		off += s.size
	}
}

// encodeHeader ends by putting the header through the reader, so that no limit of that can refuse a committed file.
func (img *image) encodeHeader(metadata map[string]string) error {
	b, err := img.appendMetadata(append(make([]byte, lengthBytes), '{'), metadata)
	if err != nil {
		return err
	}
	b = slices.Grow(b, 2*typicalEntryBytes*len(img.slots))
	for _, s := range img.inFile {
		if len(b) > lengthBytes+1 {
			b = append(b, ',')
		}
		b = append(record.AppendString(b, s.Name), `:{"dtype":"`...)
		b = append(append(b, s.DType...), `","shape":`...)
		b = append(record.AppendCounts(b, s.Shape...), `,"data_offsets":`...)
		b = append(record.AppendCounts(b, s.off, s.off+s.size), '}')
	}
	for b = append(b, '}'); len(b)%dataAlign != 0; {
		b = append(b, ' ')
	}
	if len(b)-lengthBytes > maxHeaderBytes {
		return fmt.Errorf("the header would be %d bytes, and the format's limit is %d: %w", len(b)-lengthBytes, maxHeaderBytes, fs.ErrInvalid)
	}
	binary.LittleEndian.PutUint64(b, uint64(len(b)-lengthBytes))
	img.header = b
	if img.blockBytes > 0 {
		img.sumHeader()
	}
	if _, err := readHeader(bytes.NewReader(b), img.size()); err != nil {
		return unloadable(err)
	}
	return nil
}

func (img *image) appendMetadata(b []byte, metadata map[string]string) ([]byte, error) {
	text, err := json.Marshal(metadata)
	switch {
	case err != nil:
		return nil, err
	case img.blockBytes > 0 && len(metadata) > 0:
		return append(append(img.appendBlankSums(b), ','), text[1:]...), nil
	case img.blockBytes > 0:
		return append(img.appendBlankSums(b), '}'), nil
	case len(metadata) > 0:
		return fmt.Appendf(b, `"%s":%s`, metadataKey, text), nil
	}
	return b, nil
}

func unloadable(err error) error {
	return fmt.Errorf("it could not be loaded again (%s): %w", err.Error(), fs.ErrInvalid)
}
