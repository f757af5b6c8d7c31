package download

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/core/digest"
)

// ReceiptSuffix ends the name of a receipt, so that no search for weights finds one.
const ReceiptSuffix = ".receipt"

// A Receipt records that Penstock has written or verified a file, so that it need not be fetched or hashed again. It holds
// for as long as the file keeps its size and time.
type Receipt struct {
	Version  string `json:"version"`
	Origin   string `json:"origin,omitempty"` // the address that it was pulled from
	Bytes    int64  `json:"bytes"`
	Modified int64  `json:"modified_ns"`
}

// ReadReceipt reports whether there is one.
func ReadReceipt(name string) (r Receipt, found bool) {
	text, err := os.ReadFile(name)
	return r, err == nil && json.Unmarshal(text, &r) == nil
}

// Describes reports whether the file is as it was.
func (r Receipt) Describes(file fs.FileInfo) bool {
	return r.Bytes == file.Size() && r.Modified == file.ModTime().UnixNano()
}

// Write stores r for a file.
func (r Receipt) Write(name string, file fs.FileInfo) error {
	r.Bytes, r.Modified = file.Size(), file.ModTime().UnixNano()
	text, _ := json.Marshal(r)
	return WriteSmall(name, text)
}

// WriteSmall replaces a file in one step, and makes its folder.
func WriteSmall(name string, content []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	return commit.FS{}.WriteFile(name, content)
}

// CheckFile compares a local file with a stated hash, and returns the file's description from before that.
func CheckFile(ctx context.Context, name string, d digest.Digest) (fs.FileInfo, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	sum, buf := d.New(info.Size()), make([]byte, 256<<10)
	for n := int64(1); n > 0; {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		if n, err = io.CopyBuffer(sum, io.LimitReader(file, 32<<20), buf); err != nil {
			return nil, err
		}
	}
	if err := d.Compare(sum.Sum(nil)); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return info, nil
}

// FileSource returns a local file as the source of a copy.
func FileSource(name string, size int64, d digest.Digest) Source {
	return Source{Size: size, Version: d.Hex, Digest: d, Read: func(_ context.Context, off, n int64) (io.ReadCloser, error) {
		file, err := os.Open(name)
		if err != nil {
			return nil, err
		}
		return struct {
			io.Reader
			io.Closer
		}{io.NewSectionReader(file, off, n), file}, nil
	}}
}
