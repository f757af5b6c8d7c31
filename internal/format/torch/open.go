// Package torch turns the files of torch.save, their sharded index, and the folders of PyTorch's distributed checkpoints into
// entries. Their pickles are read as data, by package pickle. docs/pytorch-files.md lists the rules and the limits.
package torch

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

// Format is PyTorch's.
var Format format.Format = torch{}

type torch struct{}

func (torch) String() string { return "PyTorch" }

func (torch) Recognises(start []byte) bool {
	return bytes.HasPrefix(start, []byte(zipMagic)) || isLegacy(start)
}

// isLegacy looks for the number that torch.save pickled first, before it wrote zip files.
func isLegacy(start []byte) bool {
	const magic = "\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19"
	return bytes.HasPrefix(start, []byte{0x80}) && bytes.Contains(start[:min(len(start), 24)], []byte(magic))
}

func (torch) Read(in storage.FS, found format.Found, lead *storage.Object, m *format.Model) (err error) {
	var all []*contents
	switch dir, base := in.Split(found.Name); {
	case lead == nil:
		err = readDistributed(in, found.Name, found.Pieces, m)
	case base == metadataName:
		err = readDistributed(in, in.Join(dir, "."), []string{base}, m)
	case distributedPattern.MatchString(base):
		err = format.Malformed("this is one rank's file of a distributed checkpoint. Name its folder")
	case safetensors.IsIndex(base):
		all, err = readSharded(in, lead, m)
	default:
		all, err = readSingle(lead, m)
	}
	if err != nil {
		return err
	}
	m.Metadata, m.Checksums = map[string]string{}, true
	unloadable := map[string]error{}
	for _, c := range all {
		m.NonTensors, m.Warnings = append(m.NonTensors, c.nonTensors...), append(m.Warnings, c.warnings...)
		maps.Copy(unloadable, c.unloadable)
	}
	refuseIfWanted(m, unloadable)
	return summarise(m)
}

func readSingle(file *storage.Object, m *format.Model) ([]*contents, error) {
	m.Files = []*storage.Object{file}
	c, err := readSaved(file, 0)
	if err != nil {
		return nil, err
	}
	if len(c.entries) == 0 && len(c.unloadable) == 0 && len(c.nonTensors) > 0 {
		first := c.nonTensors[0]
		return nil, format.Malformed("it has no tensors in dictionaries or lists, only values such as %q (%s), which Penstock does not unpickle. "+
			"For a whole model, save its state_dict()", tensor.Clip(first.Name), first.Type)
	}
	m.Entries = c.entries
	return []*contents{c}, nil
}

func readSharded(in storage.FS, index *storage.Object, m *format.Model) (all []*contents, err error) {
	err = safetensors.ReadSharded(in, index, m, func(shards int) { all = make([]*contents, shards) }, func(i int) (_ []tensor.Entry, err error) {
		if all[i], err = readSaved(m.Files[i], i); err != nil {
			return nil, err
		}
		return all[i].entries, nil
	})
	return slices.DeleteFunc(all, func(c *contents) bool { return c == nil }), err
}

// refuseIfWanted lets a load go on that leaves out the tensors that cannot be loaded.
func refuseIfWanted(m *format.Model, unloadable map[string]error) {
	if len(unloadable) == 0 {
		return
	}
	kinds, alsoCheck := format.KindsOf(m.Entries), m.Incomplete
	m.Incomplete = func(in storage.FS, filter func(tensor.Info) bool) error {
		name, wanted, err := kinds.FirstWanted(in, maps.Keys(unloadable), filter)
		switch {
		case wanted:
			return format.Malformed("tensor %q: %w, or leave it out", tensor.Clip(name), unloadable[name])
		case err != nil || alsoCheck == nil:
			return err
		}
		return alsoCheck(in, filter)
	}
}

// Views can claim any size, since a stride may be 0 and a storage may have many names.
const (
	maxExpansion       = 256
	expansionFreeBytes = 16 << 30
)

// summarise notes whether all bytes have checksums, and refuses tensors that are out of all proportion to their files.
func summarise(m *format.Model) error {
	var claimed, stored float64
	for _, file := range m.Files {
		if file != nil {
			stored += float64(file.Size())
		}
	}
	for _, e := range m.Entries {
		claimed += float64(e.Size())
		m.Checksums = m.Checksums && !slices.ContainsFunc(e.Pieces, func(p tensor.Piece) bool { return p.Size > 0 && p.Storage == nil })
	}
	if claimed > maxExpansion*stored+expansionFreeBytes {
		return format.Malformed("its tensors are views that expand %.0f stored bytes to %.0f, and the limit is %d times and %d GiB more",
			stored, claimed, maxExpansion, expansionFreeBytes>>30)
	}
	return nil
}

// sortByPlace puts entries in the order of their first pieces' bytes.
func sortByPlace(entries []tensor.Entry) {
	place := func(e tensor.Entry) (int, int64) {
		if len(e.Pieces) == 0 {
			return 0, 0
		}
		return e.Pieces[0].File, e.Pieces[0].Off
	}
	slices.SortStableFunc(entries, func(a, b tensor.Entry) int {
		fileA, offA := place(a)
		fileB, offB := place(b)
		return cmp.Or(cmp.Compare(fileA, fileB), cmp.Compare(offA, offB))
	})
}

// inTensor names the tensor that an error is about.
func inTensor(name string, err error) error {
	return fmt.Errorf("tensor %q: %w", tensor.Clip(name), err)
}
