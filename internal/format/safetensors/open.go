// Package safetensors turns the headers of safetensors files, of their indexes and of sharded checkpoints into entries, and
// lays out such files for a save. docs/checkpoint-format.md describes what Penstock adds to the format.
package safetensors

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

// Format is safetensors.
var Format format.Format = safetensors{}

type safetensors struct{}

func (safetensors) String() string { return "safetensors" }

func (safetensors) Recognises(start []byte) bool {
	if len(start) < lengthBytes || binary.LittleEndian.Uint32(start[4:]) != 0 {
		return false
	}
	header := start[lengthBytes:min(uint64(len(start)), lengthBytes+binary.LittleEndian.Uint64(start))]
	const space = " \r\n\t"
	members, isObject := bytes.CutPrefix(bytes.TrimLeft(header, space), []byte("{"))
	members = bytes.TrimLeft(members, space)
	return isObject && len(members) > 0 && (members[0] == '"' || members[0] == '}')
}

// IsIndex reports whether a file that stands for a model is its index.
func IsIndex(name string) bool { return strings.HasSuffix(strings.ToLower(name), ".json") }

// A reader gathers the headers of one model.
type reader struct {
	*format.Model
	in      storage.FS
	headers []header // by file
}

// Read takes a manifest for its checkpoint, whatever else lies in that folder.
func (safetensors) Read(in storage.FS, found format.Found, lead *storage.Object, m *format.Model) (err error) {
	r := &reader{Model: m, in: in}
	switch dir, base := in.Split(found.Name); {
	case lead == nil:
		err = r.readCheckpoint(found.Name, found.Pieces)
	case base == ManifestName:
		err = r.readCheckpoint(in.Join(dir, "."), nil)
	case IsIndex(base):
		err = r.readIndexed(lead)
	case found.ByFolder:
		err = r.readFileOrIndex(lead, dir, base)
	default:
		err = r.readFile(lead, base)
	}
	if err != nil {
		return err
	}
	return r.mergeMetadata()
}

func (r *reader) mergeMetadata() (err error) {
	m := r.Model
	var each []format.MetadataOf[string]
	m.Checksums = true
	for i, file := range m.Files {
		if file != nil {
			each = append(each, format.MetadataOf[string]{File: file.Name(), Values: r.headers[i].metadata})
			m.Checksums = m.Checksums && r.headers[i].sums.Blocks != nil
		}
	}
	m.Metadata, m.Conflicts, err = format.MergeMetadata(r.in, each, describesItsFile)
	return err
}

// describesItsFile reports whether a metadata key is meant to differ between shards.
func describesItsFile(key string) bool {
	return key == placesKey || strings.HasPrefix(key, "penstock.")
}

func (r *reader) readFile(file *storage.Object, base string) error {
	h, err := readHeader(file, file.Size())
	if err != nil {
		return err
	}
	r.Files, r.headers = []*storage.Object{file}, []header{h}
	r.Entries = h.appendEntries(nil, h.tensors, 0)
	if _, placed := h.metadata[placesKey]; placed && isShard(base) {
		r.Warnings = append(r.Warnings, file.Name()+" has only one rank's pieces of a checkpoint. Name its folder for the whole tensors")
	}
	return nil
}

// expect makes room for so many files.
func (r *reader) expect(files int) {
	r.Files, r.headers = make([]*storage.Object, files), make([]header, files)
}

// readShard opens file i, and reads its header.
func (r *reader) readShard(i int, name string) (err error) {
	if r.Files[i], err = r.in.Open(name); err == nil {
		r.headers[i], err = readHeader(r.Files[i], r.Files[i].Size())
	}
	return err
}

// appendEntries appends some of the header's tensors, each in one piece of that file.
func (h *header) appendEntries(all []tensor.Entry, tensors []storedTensor, file int) []tensor.Entry {
	all = slices.Grow(all, len(tensors))
	pieces := make([]tensor.Piece, len(tensors))
	for i := range tensors {
		t := &tensors[i]
		pieces[i] = h.piece(t, file, tensor.Whole(t.Shape).Start)
		all = append(all, tensor.Entry{Info: t.Info, Pieces: pieces[i : i+1 : i+1]})
	}
	return all
}

// ReadInfos returns the tensors of one file, in the order of their bytes.
func ReadInfos(in storage.FS, name string) (all []tensor.Info, err error) {
	file, err := in.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	h, err := readHeader(file, file.Size())
	for _, t := range h.tensors {
		all = append(all, t.Info)
	}
	return all, err
}
