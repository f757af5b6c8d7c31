package torch

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strings"
	"syscall"
	"unsafe"

	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/format/pickle"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

const (
	zipMagic = "PK\x03\x04"
	// saveAgain ends the message about a file that only PyTorch can read.
	saveAgain = "Convert it with PyTorch 1.6 or later: torch.save(torch.load(OLD, weights_only=True), NEW)"
)

// limits bound what the description of some tensors may take.
type limits struct {
	edgeBytes      int64 // of each end of a zip, which are read at once
	directoryBytes int64
	pickleBytes    int64
	valueBytes     int64 // of memory, for the pickle's values
}

var (
	fileLimits     = limits{edgeBytes: 64 << 10, directoryBytes: 32 << 20, pickleBytes: 256 << 20, valueBytes: 512 << 20}
	chunkLimits    = limits{edgeBytes: 2 << 10, directoryBytes: 64 << 10, pickleBytes: 64 << 10, valueBytes: 4 << 20}
	metadataLimits = limits{pickleBytes: 256 << 20, valueBytes: 2 << 30}
)

// readPickle parses the size bytes that read gives it.
func (l limits) readPickle(size int64, read func([]byte) error) (pickle.Value, error) {
	const worthAsking = 256 << 10 // a smaller one cannot fill much memory
	if size < 0 || size > l.pickleBytes {
		return nil, format.Malformed("its pickle has %d bytes, and the limit is %d", uint64(size), l.pickleBytes)
	}
	room := min(l.valueBytes, 1<<20+128*size)
	allowed := room
	if size > worthAsking {
		// The collector lets the heap grow to twice what is in use.
		room = min(room, hostmem.RoomFor(3*(size+room))/3-size)
	}
	noRoom := fmt.Errorf("the host has too little free memory for its pickle of %d bytes: %w", size, syscall.ENOMEM)
	if room <= 0 {
		return nil, noRoom
	}
	text := make([]byte, size)
	if err := read(text); err != nil {
		return nil, err
	}
	value, err := pickle.Parse(unsafe.String(unsafe.SliceData(text), size), room) // nothing writes to text again
	switch {
	case errors.Is(err, pickle.ErrTooLarge) && room < allowed:
		return nil, noRoom
	case errors.Is(err, pickle.ErrTooLarge):
		return nil, format.Malformed("%w of %d bytes", err, room)
	case err != nil:
		return nil, format.Malformed("%w", err)
	}
	return value, nil
}

// An archive is a zip that torch.save wrote: a whole file, or an item of a distributed checkpoint's file.
type archive struct {
	limits
	file      *storage.Object
	off, size int64
	// The two ends save most of the requests to a server. While the directory is read, the tail grows to hold it.
	head, tail []byte
	entries    map[string]*zip.File // by name within the archive's one folder; nil while the directory is read
}

func openArchive(file *storage.Object, off, size int64, l limits) (*archive, error) {
	a := &archive{limits: l, file: file, off: off, size: size, head: make([]byte, min(size, l.edgeBytes))}
	if err := file.ReadExactly(a.head, off); err != nil {
		return nil, err
	}
	if err := checkStart(a.head); err != nil {
		return nil, err
	}
	directory, err := zip.NewReader(a, size)
	switch {
	case errors.Is(err, zip.ErrFormat) || errors.Is(err, io.EOF) || err == io.ErrUnexpectedEOF: //nolint:errorlint // package zip's own
		return nil, format.Malformed("its zip directory is missing or damaged, as after an interrupted save or download: %w", io.ErrUnexpectedEOF)
	case err != nil && !errors.Is(err, zip.ErrInsecurePath): // no name is used as a path
		return nil, err
	}
	return a, a.index(directory.File)
}

func checkStart(head []byte) error {
	const tarMagicOff = 257
	switch {
	case bytes.HasPrefix(head, []byte(zipMagic)):
		return nil
	case isLegacy(head), bytes.HasPrefix(head[min(len(head), tarMagicOff):], []byte("ustar")) && bytes.Contains(head, []byte("sys_info")):
		return format.Malformed("this is PyTorch's old format, without a zip archive. %s", saveAgain)
	}
	if other := format.Diagnose(head, Format); other != nil {
		return other
	}
	return format.Malformed("it does not start as the zip archives of torch.save do")
}

// ReadAt serves package zip.
func (a *archive) ReadAt(p []byte, off int64) (n int, err error) {
	if off < 0 || off >= a.size {
		return 0, io.EOF
	}
	if int64(len(p)) > a.size-off {
		p, err = p[:a.size-off], io.EOF
	}
	var failure error
	switch fromEnd := a.size - off; {
	case off+int64(len(p)) <= int64(len(a.head)):
		copy(p, a.head[off:])
	case fromEnd <= int64(len(a.tail)):
		copy(p, a.tail[int64(len(a.tail))-fromEnd:])
	case a.entries != nil:
		failure = a.file.ReadExactly(p, a.off+off)
	case fromEnd > a.directoryBytes+1<<17: // package zip searches so far for the directory's end
		failure = format.Malformed("its zip directory has more than the limit of %d bytes", a.directoryBytes)
	default:
		a.tail = make([]byte, max(fromEnd, min(a.edgeBytes, a.size)))
		failure = a.file.ReadExactly(a.tail, a.off+a.size-int64(len(a.tail)))
		copy(p, a.tail[int64(len(a.tail))-fromEnd:])
	}
	// Package zip makes room for as many entries as the zip64 record claims, before it reads any.
	const recordBytes, countOff, minEntryBytes = 56, 32, 46
	if a.entries == nil && len(p) == recordBytes && bytes.HasPrefix(p, []byte("PK\x06\x06")) &&
		binary.LittleEndian.Uint64(p[countOff:]) > uint64(a.directoryBytes/minEntryBytes) {
		failure = format.Malformed("its zip directory has more than the limit of %d bytes", a.directoryBytes)
	}
	if failure != nil {
		return 0, failure
	}
	return len(p), err
}

// index finds the archive's folder, and checks that it is one that can be read.
func (a *archive) index(files []*zip.File) error {
	a.entries = make(map[string]*zip.File, len(files))
	var folder string
	for _, f := range files {
		if first, rest, _ := strings.Cut(f.Name, "/"); rest == "data.pkl" && folder == "" {
			folder = first + "/"
		}
	}
	if folder == "" {
		return format.Malformed("this is a zip archive without a data.pkl, so torch.save did not write it. If it holds a model, unpack it first")
	}
	for _, f := range files {
		if name, within := strings.CutPrefix(f.Name, folder); within && a.entries[name] != nil {
			return format.Malformed("its zip archive has %q twice", tensor.Clip(f.Name))
		} else if within {
			a.entries[name] = f
		}
	}
	// Package zip would take the last of several archives, such as a distributed checkpoint's file has.
	const localHeaderBytes, lengthsOff = 30, 26
	if off, err := files[0].DataOffset(); err == nil && len(a.head) >= localHeaderBytes &&
		off != localHeaderBytes+int64(binary.LittleEndian.Uint16(a.head[lengthsOff:]))+int64(binary.LittleEndian.Uint16(a.head[lengthsOff+2:])) {
		return format.Malformed("its zip directory is not that of its first entry, as when archives lie end to end. For a distributed checkpoint, name its folder")
	}
	if a.entries["constants.pkl"] != nil {
		return format.Malformed("this is a TorchScript program. Save its weights: torch.save(torch.jit.load(OLD).state_dict(), NEW)")
	}
	if f := a.entries["byteorder"]; f != nil {
		order := make([]byte, min(f.UncompressedSize64, 16))
		if err := a.read(f, order); err != nil {
			return err
		}
		if string(order) != "little" {
			return format.Malformed("its byte order is %q, and only little-endian files are read. On a little-endian machine: %s", order, saveAgain)
		}
	}
	return nil
}

// locate returns where in the file an entry's bytes are. Several goroutines may call it.
func (a *archive) locate(f *zip.File) (off int64, err error) {
	const encrypted = 1
	if f.Method != zip.Store || f.Flags&encrypted != 0 {
		return 0, format.Malformed("its entry %q is compressed or encrypted, as when another program has zipped the file again. %s", tensor.Clip(f.Name), saveAgain)
	}
	off, err = f.DataOffset()
	switch {
	case err != nil && !errors.Is(err, zip.ErrFormat) && !errors.Is(err, io.EOF):
		return 0, err
	case err != nil || off > a.size || f.UncompressedSize64 != f.CompressedSize64 || f.UncompressedSize64 > uint64(a.size-off):
		return 0, format.Malformed("its entry %q is not where its zip directory says", tensor.Clip(f.Name))
	}
	return a.off + off, nil
}

// read fills p with an entry that is as long, and compares its CRC. torch.save writes 0 if it is told to compute none.
func (a *archive) read(f *zip.File, p []byte) error {
	off, err := a.locate(f)
	if err == nil && len(p) > 0 {
		_, err = a.ReadAt(p, off-a.off)
	}
	if err == nil && f.CRC32 != 0 && crc32.ChecksumIEEE(p) != f.CRC32 {
		return fmt.Errorf("its entry %q is damaged: %w", tensor.Clip(f.Name), tensor.ErrChecksum)
	}
	return err
}

// value returns what was saved.
func (a *archive) value() (pickle.Value, error) {
	f := a.entries["data.pkl"]
	return a.readPickle(int64(f.UncompressedSize64), func(p []byte) error { return a.read(f, p) })
}
