package weights

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
)

// A Format is a kind of file that holds tensors.
type Format string

// The formats, as messages name them.
const (
	Safetensors Format = "safetensors"
	GGUF        Format = "GGUF"
)

// StartBytes of a file are enough to tell what it is.
const StartBytes = 64

// FormatOf returns the format of a file that starts so, even a damaged one, or "" if it has none.
func FormatOf(start []byte) Format {
	switch {
	case bytes.HasPrefix(start, []byte("GGUF")):
		return GGUF
	case !isLength(start):
		return ""
	}
	header := start[8:min(uint64(len(start)), 8+binary.LittleEndian.Uint64(start))]
	const space = " \r\n\t"
	members, isObject := bytes.CutPrefix(bytes.TrimLeft(header, space), []byte("{"))
	members = bytes.TrimLeft(members, space)
	if isObject && len(members) > 0 && (members[0] == '"' || members[0] == '}') {
		return Safetensors
	}
	return ""
}

// isLength reports whether a file could start with the length of a safetensors header.
func isLength(start []byte) bool {
	return len(start) >= 8 && binary.LittleEndian.Uint32(start[4:]) == 0
}

// Faults makes the errors that say what is wrong with the content of one format's files. They all match Err.
type Faults struct {
	Format Format
	Err    error
}

type fault struct {
	error
	also []error
}

func (f fault) Unwrap() []error { return append([]error{f.error}, f.also...) }

// Malformed is [fmt.Errorf].
func (f Faults) Malformed(format string, args ...any) error {
	return fault{fmt.Errorf(format, args...), []error{f.Err}}
}

// Truncated is the error of a file that is too short. It matches [io.ErrUnexpectedEOF] too.
func (f Faults) Truncated(have, need int64) error {
	err := fmt.Errorf("the file is truncated: it has %d bytes and needs at least %d, as after an interrupted download. Fetch it again", have, need)
	return fault{err, []error{f.Err, io.ErrUnexpectedEOF}}
}

// OtherFormat names what a file that failed to parse is, from its first bytes, or returns nil.
func (f Faults) OtherFormat(start []byte) error {
	start = start[:min(len(start), StartBytes)]
	has := func(prefix string) bool { return bytes.HasPrefix(start, []byte(prefix)) }
	text := bytes.TrimLeft(start, "\xef\xbb\xbf \r\n\t")
	// Any two bytes can begin a header's length, so a short signature counts only if that is no length.
	hasLength := isLength(start)
	switch format := FormatOf(start); {
	case format == f.Format:
		return nil
	case format == GGUF:
		return f.Malformed("this is a GGUF file, not %s. Load it with package gguf", f.Format)
	case format == Safetensors:
		return f.Malformed("this is a safetensors file, not %s. Load it with package safetensors", f.Format)
	case has("version https://git-lfs"):
		return f.Malformed("this is a Git LFS pointer, not the data. Run `git lfs pull` in its repository")
	case has("lmgg") || has("fmgg") || has("tjgg"):
		return f.Malformed("this is a file of ggml from before GGUF, not %s. Fetch the model as GGUF", f.Format)
	case has("PK\x03\x04") && !hasLength:
		return f.Malformed("this is a zip archive, as torch.save writes around a pickle, not %s. Convert it with safetensors.torch.save_file", f.Format)
	case len(start) > 2 && start[0] == 0x80 && start[1] >= 2 && start[1] <= 5 && (!hasLength || start[2] == 0x95):
		return f.Malformed("this is a Python pickle, not %s. Convert it with safetensors.torch.save_file", f.Format)
	case bytes.HasPrefix(text, []byte("<")) && !hasLength:
		return f.Malformed("this is an HTML or XML page, not %s, as a refused download leaves. Fetch it again", f.Format)
	case len(start) >= 16 && bytes.Count(start, []byte{0}) == len(start):
		return f.Malformed("the file starts with zeros, as an unfinished download does. Fetch it again")
	}
	return nil
}
