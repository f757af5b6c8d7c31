//go:build cgo

package dl

import (
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
)

// checkWhole refuses a library that was cut short. The loader would map it regardless, and the process would die of
// SIGBUS on touching what is missing. Whatever else is wrong with a file is for the loader to say.
func checkWhole(name string) error {
	for _, path := range candidates(name) {
		size, needed, ok := measure(path)
		if !ok {
			continue
		}
		if size < needed {
			return fmt.Errorf("%s is %w: it has %d bytes, and its code and data take %d", path, ErrTruncated, size, needed)
		}
		break
	}
	return nil
}

// candidates lists the files that the loader tries for a name, in its order.
func candidates(name string) []string {
	if strings.Contains(name, "/") {
		return []string{name}
	}
	var paths []string
	for _, dir := range filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")) {
		paths = append(paths, filepath.Join(dir, name))
	}
	// Every format of the cache holds its paths as C strings.
	cache, _ := os.ReadFile("/etc/ld.so.cache")
	for text := range bytes.SplitSeq(cache, []byte{0}) {
		if bytes.HasSuffix(text, []byte("/"+name)) {
			paths = append(paths, string(text))
		}
	}
	for _, dir := range []string{"/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu", "/usr/lib64", "/usr/lib"} {
		paths = append(paths, filepath.Join(dir, name))
	}
	return paths
}

// measure returns the size of a 64-bit library, and where its last segment ends. It cannot use elf.Open, which needs
// the section headers at the end of the file.
func measure(path string) (size, needed uint64, ok bool) {
	f, err := os.Open(path)
	if err != nil {
		return 0, 0, false
	}
	defer func() { _ = f.Close() }()
	info, err := f.Stat()
	if err != nil {
		return 0, 0, false
	}
	var header elf.Header64
	if binary.Read(f, binary.NativeEndian, &header) != nil {
		return 0, 0, false
	}
	if string(header.Ident[:4]) != elf.ELFMAG || elf.Class(header.Ident[elf.EI_CLASS]) != elf.ELFCLASS64 {
		return 0, 0, false
	}
	segments := make([]elf.Prog64, header.Phnum)
	tableBytes := int64(binary.Size(segments))
	if binary.Read(io.NewSectionReader(f, int64(header.Phoff), tableBytes), binary.NativeEndian, segments) != nil {
		return uint64(info.Size()), header.Phoff + uint64(tableBytes), true
	}
	for _, segment := range segments {
		if elf.ProgType(segment.Type) == elf.PT_LOAD {
			needed = max(needed, segment.Off+segment.Filesz)
		}
	}
	return uint64(info.Size()), needed, true
}
