package safetensors

import (
	"bytes"
	"errors"
	"fmt"
	"io"
)

// ErrFormat matches every error that says what is wrong with a file's content, or with an index.
var ErrFormat = errors.New("not valid safetensors")

type formatError struct{ error }

func (e formatError) Unwrap() []error { return []error{e.error, ErrFormat} }

func malformed(format string, args ...any) error { return formatError{fmt.Errorf(format, args...)} }

type truncatedError struct{ have, need int64 }

func (e truncatedError) Error() string {
	return fmt.Sprintf("the file is truncated: it has %d bytes and needs at least %d, as after an interrupted download. Fetch it again", e.have, e.need)
}

func (truncatedError) Unwrap() []error { return []error{io.ErrUnexpectedEOF, ErrFormat} }

// otherFormat names what a file that failed to parse is, from its first bytes, or returns nil.
func otherFormat(start []byte) error {
	has := func(prefix string) bool { return bytes.HasPrefix(start, []byte(prefix)) }
	text := bytes.TrimLeft(start, "\xef\xbb\xbf \r\n\t")
	// Any two bytes can begin a header's length, so a short signature counts only if that is no length.
	isLength := len(start) >= lengthBytes && bytes.Equal(start[4:lengthBytes], make([]byte, 4))
	switch {
	case has("version https://git-lfs"):
		return malformed("this is a Git LFS pointer, not the data. Run `git lfs pull` in its repository")
	case has("GGUF"):
		return malformed("this is a GGUF file, not safetensors. Fetch the model's safetensors files, or convert it")
	case has("PK\x03\x04") && !isLength:
		return malformed("this is a zip archive, as torch.save writes around a pickle, not safetensors. Convert it with safetensors.torch.save_file")
	case len(start) > 2 && start[0] == 0x80 && start[1] >= 2 && start[1] <= 5 && (!isLength || start[2] == 0x95):
		return malformed("this is a Python pickle, not safetensors. Convert it with safetensors.torch.save_file")
	case bytes.HasPrefix(text, []byte("<")) && !isLength:
		return malformed("this is an HTML or XML page, not safetensors, as a refused download leaves. Fetch it again")
	case len(start) >= 2*lengthBytes && bytes.Count(start, []byte{0}) == len(start):
		return malformed("the file starts with zeros, as an unfinished download does. Fetch it again")
	}
	return nil
}
