package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/penstock-go/penstock/internal/tool/measure"
)

const (
	largeTensors = 128
	smallBytes   = 16 << 10
	rowElements  = 1024
)

// A model is a file of equal BF16 tensors, whose bytes are a pattern at their offsets in the file.
type model struct {
	*measure.File
	tensors            int
	tensorBytes, start int64
}

func tensorName(i int) string { return fmt.Sprintf("layers.%06d.weight", i) }

// header is padded to 8 bytes only, as other writers' are, so the data is not aligned for the disk.
func header(tensors int, tensorBytes int64) []byte {
	entries := make([]string, tensors)
	for i := range entries {
		at := int64(i) * tensorBytes
		entries[i] = fmt.Sprintf(`%q:{"dtype":"BF16","shape":[%d,%d],"data_offsets":[%d,%d]}`,
			tensorName(i), tensorBytes/2/rowElements, rowElements, at, at+tensorBytes)
	}
	text := "{" + strings.Join(entries, ",") + "}"
	text += strings.Repeat(" ", -len(text)&7)
	return append(binary.LittleEndian.AppendUint64(nil, uint64(len(text))), text...)
}

func createModel(ctx context.Context, dir string, tensors int, tensorBytes int64) (*model, error) {
	head := header(tensors, tensorBytes)
	m := &model{tensors: tensors, tensorBytes: tensorBytes, start: int64(len(head))}
	var err error
	if m.File, err = measure.Create(ctx, dir, m.start+m.bytes(), measure.Pattern(tensors)); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(m.Name(), os.O_WRONLY, 0)
	if err == nil {
		_, err = file.Write(head)
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err != nil {
		return nil, errors.Join(err, m.Remove())
	}
	return m, nil
}

func (m *model) bytes() int64 { return int64(m.tensors) * m.tensorBytes }

// first is the model's first tensors, in the same file.
func (m *model) first(tensors int) *model {
	part := *m
	part.tensors = tensors
	return &part
}

func (m *model) String() string {
	return fmt.Sprintf("%s in %d tensors", humanize.IBytes(uint64(m.bytes())), m.tensors)
}
