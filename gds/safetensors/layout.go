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
	name      string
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
func layOut(tensors []Info, metadata map[string]string, opts *SaveOptions) (images []image, err error) {
	limit := opts.MaxShardBytes
	for first := 0; first < len(tensors) || len(images) == 0; {
		var img image
		for _, t := range tensors[first:] {
			size := t.Size()
			if limit > 0 && len(img.slots) > 0 && img.dataBytes+size > limit {
				break
			}
			img.slots = append(img.slots, slot{name: t.Name, size: size})
			img.dataBytes += size
		}
		if opts.Checksums {
			img.blockBytes = blockBytesFor(img.dataBytes)
		}
		if err := img.encodeHeader(tensors[first:][:len(img.slots)], metadata); err != nil {
			return nil, err
		}
		images, first = append(images, img), first+len(img.slots)
	}
	return images, nil
}

// encodeHeader also gives the slots their offsets.
func (img *image) encodeHeader(tensors []Info, metadata map[string]string) error {
	b, err := img.appendMetadata(append(make([]byte, lengthBytes), '{'), metadata)
	if err != nil {
		return err
	}
	order := make([]int, len(tensors))
	for i := range order {
		order[i] = i
	}
	// Widest first, so that every element is aligned for a reader that maps the file.
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(tensors[b].DType.Bits(), tensors[a].DType.Bits()) })
	var off int64
	for _, i := range order {
		t, s := tensors[i], &img.slots[i]
		name, err := json.Marshal(t.Name)
		if err != nil {
			return err
		}
		if len(b) > lengthBytes+1 {
			b = append(b, ',')
		}
		b = fmt.Appendf(b, `%s:{"dtype":"%s","shape":[`, name, t.DType)
		for j, n := range t.Shape {
			if j > 0 {
				b = append(b, ',')
			}
			b = strconv.AppendInt(b, n, 10)
		}
		b = fmt.Appendf(b, `],"data_offsets":[%d,%d]}`, off, off+s.size)
		s.off, img.inFile = off, append(img.inFile, s)
		off += s.size
	}
	for b = append(b, '}'); len(b)%dataAlign != 0; {
		b = append(b, ' ')
	}
	if len(b)-lengthBytes > maxHeaderBytes {
		return fmt.Errorf("the header would be %d bytes, and the format's limit is %d", len(b)-lengthBytes, maxHeaderBytes)
	}
	binary.LittleEndian.PutUint64(b, uint64(len(b)-lengthBytes))
	img.header = b
	if img.blockBytes > 0 {
		img.sumHeader()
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

// readBack puts the headers through the reader, so that no limit of its own can refuse a file that has been committed.
func readBack(images []image) error {
	for i := range images {
		if _, err := readHeader(bytes.NewReader(images[i].header), images[i].size()); err != nil {
			return unloadable(err)
		}
	}
	return nil
}

func unloadable(err error) error {
	return fmt.Errorf("it could not be loaded again (%s): %w", err.Error(), fs.ErrInvalid)
}
