package format

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/penstock-go/penstock/internal/tensor"
)

// StartBytes of a file are enough to tell what it is.
const StartBytes = 64

// contentError is an error about a file's content. It matches further errors, which its message does not show.
type contentError struct {
	error
	also []error
}

func (e contentError) Unwrap() []error { return append([]error{e.error}, e.also...) }

// Malformed is [fmt.Errorf] for an error that matches [tensor.ErrFormat].
func Malformed(message string, args ...any) error {
	return contentError{fmt.Errorf(message, args...), []error{tensor.ErrFormat}}
}

// Truncated is the error of a file that is too short. It matches [io.ErrUnexpectedEOF] too.
func Truncated(have, need int64) error {
	err := fmt.Errorf("the file is truncated: it has %d bytes and needs at least %d, as after an interrupted download. Fetch it again", have, need)
	return contentError{err, []error{tensor.ErrFormat, io.ErrUnexpectedEOF}}
}

// Diagnose says what a file is that failed to parse as expected, from its first bytes, or returns nil.
func Diagnose(start []byte, expected Format) error {
	start = start[:min(len(start), StartBytes)]
	has := func(prefix string) bool { return bytes.HasPrefix(start, []byte(prefix)) }
	text := bytes.TrimLeft(start, "\xef\xbb\xbf \r\n\t")
	// Any two bytes can begin the length of a header, so a short signature counts only if it is part of no such length.
	hasLength := len(start) >= 8 && binary.LittleEndian.Uint32(start[4:]) == 0
	switch {
	case expected.Recognises(start):
		return nil
	case has("version https://git-lfs"):
		return Malformed("this is a Git LFS pointer, not the data. Run `git lfs pull` in its repository")
	case has("lmgg") || has("fmgg") || has("tjgg"):
		return Malformed("this is a file of ggml from before GGUF, not %s. Fetch the model as GGUF", expected)
	case has("PK\x03\x04") && !hasLength:
		return Malformed("this is a zip archive, as torch.save writes around a pickle, not %s. Convert it with safetensors.torch.save_file", expected)
	case len(start) > 2 && start[0] == 0x80 && start[1] >= 2 && start[1] <= 5 && (!hasLength || start[2] == 0x95):
		return Malformed("this is a Python pickle, not %s. Convert it with safetensors.torch.save_file", expected)
	case bytes.HasPrefix(text, []byte("<")) && !hasLength:
		return Malformed("this is an HTML or XML page, not %s, as a refused download leaves. Fetch it again", expected)
	case len(start) >= 16 && bytes.Count(start, []byte{0}) == len(start):
		return Malformed("the file starts with zeros, as an unfinished download does. Fetch it again")
	}
	return nil
}
