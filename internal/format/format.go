// Package format is what the formats of model files have in common: the interface that each implements, the rules for
// finding a model in a folder, and the wording of errors. A format turns headers into entries, and moves no tensor bytes.
package format

import (
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A Format is one kind of model file.
type Format interface {
	// String returns its name in messages.
	String() string
	// Recognises reports whether a file with these first [StartBytes] is of the format, even a damaged one.
	Recognises(start []byte) bool
	// Member says what a file is to its model, going by its name.
	Member(base string) (Member, bool)
	// UsualNames returns the files that a folder stands for whatever else it holds, in order of preference. others are tried
	// only where a folder cannot be listed.
	UsualNames(variant string) (first, others []string)
	// Read reads and checks the headers of a model into m. lead is the file that stands for it, and nil for a folder of
	// pieces. Read adds the files that it opens to m.Files, which the caller closes, after an error too.
	Read(in storage.FS, found Found, lead *storage.Object, m *Model) error
}

// A Manifested is a [Format] that has checkpoints. A folder with such a manifest stands for its checkpoint, whatever else it holds.
type Manifested interface{ Manifest() string }

// NewSource returns a *weights.Source for headers that the caller has read, and whose files it closes. Package weights sets
// it, since that package's API has no place for a Model.
var NewSource func(address string, in storage.FS, f Format, m *Model) any

// A Model is what the headers of a model's files say.
type Model struct {
	Files   []*storage.Object // nil for one that is missing
	Entries []tensor.Entry    // file by file, in the order of their bytes
	// PassedOver are in the files, but not in the model.
	PassedOver []tensor.Entry
	NonTensors []NonTensor

	Metadata map[string]string // of all the files; where they differ, the first one's
	// Typed has the values of a format whose metadata is not all text. Metadata then has their String.
	Typed     map[string]Value
	Conflicts []Conflict
	// Checksums says that every file has them.
	Checksums bool
	// SaveID is the same for the files of one save, and for no others. It is empty if they do not say.
	SaveID string
	// Warnings say how the model is probably not what the user meant.
	Warnings []string
	// Incomplete is set if the model lists tensors that cannot be loaded, as when its files lack them.
	// It fails if filter, or nil, wants one of them.
	Incomplete func(in storage.FS, filter func(tensor.Info) bool) error
}

// A NonTensor is a value that was saved beside the tensors, and is not loaded.
type NonTensor struct{ Name, Type string }

// A Value is a value of metadata that has a type.
type Value interface {
	// Any returns the Go value, for a type switch.
	Any() any
	// Type names the type as Go would, with the length of an array: "uint32", "[32000]string".
	Type() string
	// String is for people: it shows only the first elements of a long array.
	String() string
}

// Close closes the model's files.
func (m *Model) Close() {
	for _, file := range m.Files {
		if file != nil {
			file.Close()
		}
	}
}

// A Member is a file that belongs to a model, going by its name.
type Member struct {
	File string
	// Model is the same for all the files of one model, and Role chooses the one that stands for it.
	Model string
	Role  Role
	// Preference chooses among a folder's models.
	Preference Preference
	// VariantOf is the Model of which this one is other weights, as model.fp16 is of model, or "".
	VariantOf string
	// Separators are the characters that may come before the name of a variant, at the end of Model.
	Separators string
	// Needs is the index without which this file stands for no model, or "".
	Needs string
	// NoModel is set for a file that only goes with a model, such as a vision projector. It loads only by its own name.
	NoModel bool

	format Format
}

// A Role is what a file is to its model. The lowest one stands for the model.
type Role int

// The roles.
const (
	RoleIndex        Role = iota // x.safetensors.index.json
	RoleVariantIndex             // x.safetensors.index.fp16.json
	RoleFile                     // x.safetensors or x.gguf
	RoleShard                    // x-00001-of-00002.safetensors
	RoleRenamed                  // x.sft, or a suffix in capitals
	RolePiece                    // one rank's file of a checkpoint. All of a folder's make one model
)

// A Preference ranks a folder's models. The lowest wins, and a tie is an error.
type Preference int

// A library's own names come before whatever else lies in its folder.
const (
	LibraryIndex Preference = iota
	OtherIndex
	LibraryFile
	OtherFile
	Accessory
)
