package weights

import (
	"slices"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/tensor"
)

// Contents is what the headers of a model say.
type Contents struct {
	Format  Format
	Tensors []Entry // file by file, in the order of their bytes
	// Metadata is that of all the files. Where they differ it has the first one's value, and Conflicts names the key. GGUF's
	// values are given as text, with long arrays shortened.
	Metadata map[string]string
	// TypedMetadata has GGUF's values themselves, for gguf.Get. It is nil for a format whose metadata is all text.
	TypedMetadata map[string]Value
	Conflicts     []Conflict
	// Files are those that hold the tensors.
	Files []string
	// PassedOver are in a shard, but the index does not list them, or lists them in another. They are not loaded.
	PassedOver []Entry
	// NonTensors are the other values in a PyTorch file, such as a training script's arguments. They are not loaded.
	NonTensors []NonTensor
	// Checksums says that every file has them.
	Checksums bool
	// SaveID identifies the save that wrote a checkpoint. It is empty for other models.
	SaveID string
	// Warnings say, for people, how the model is probably not what they meant.
	Warnings []string
}

// An Entry is a tensor as it is stored. If several ranks saved its pieces, File is their folder, and Offset is 0.
type Entry struct {
	Info
	File   string // the file or shard that holds it
	Offset int64  // of its first byte, from the start of that file. In a PyTorch file the others need not follow in order
}

// A NonTensor has the dotted name of a value, and its type in Python.
//
//	Name, Type string
type NonTensor = format.NonTensor

// A Conflict is a metadata key to which two files give different values, as when they come from different saves.
//
//	Key   string
//	Files [2]string
type Conflict = format.Conflict

// A Value is a value of metadata that has a type. It is an interface with these methods:
//
//	Any() any       // the Go value, for a type switch
//	Type() string   // such as "uint32" or "[32000]string"
//	String() string // for people, with only the first elements of a long array
type Value = format.Value

// Contents lists the model. The list of tensors is the caller's own, and the metadata is shared with the source's models.
func (s *Source) Contents() *Contents {
	m := s.model
	var files []string
	for _, file := range m.Files {
		if file != nil {
			files = append(files, file.Name())
		}
	}
	return &Contents{
		Format: nameOf(s.found.Format), Files: files, Tensors: s.list(m.Entries), PassedOver: s.list(m.PassedOver), NonTensors: m.NonTensors,
		Metadata: m.Metadata, TypedMetadata: m.Typed, Conflicts: m.Conflicts, Checksums: m.Checksums, SaveID: m.SaveID, Warnings: m.Warnings,
	}
}

// CachedBytes returns about how much of the model's files is in the page cache, or -1 if the kernel will not say. total is their
// size. Files on a server count in neither.
func (s *Source) CachedBytes() (cached, total int64) {
	allKnown := true
	for _, file := range s.model.Files {
		if file != nil && file.Local() {
			n, known := file.CachedBytes()
			cached, total, allKnown = cached+n, total+file.Size(), allKnown && known
		}
	}
	if !allKnown {
		return -1, total
	}
	return cached, total
}

func (s *Source) list(entries []tensor.Entry) (all []Entry) {
	all = slices.Grow(all, len(entries))
	for _, e := range entries {
		listed := Entry{Info: copyOf(e.Info), File: s.found.Name}
		if len(e.Pieces) == 1 {
			listed.File, listed.Offset = s.model.Files[e.Pieces[0].File].Name(), e.Pieces[0].Off
		}
		all = append(all, listed)
	}
	return all
}

// copyOf gives a description a shape of its own, which the caller may change.
func copyOf(t Info) Info {
	t.Shape = slices.Clone(t.Shape)
	return t
}
