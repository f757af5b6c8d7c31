// Package record is what a checkpoint from many ranks has on disk beside its tensors: the names and keys of PyTorch's
// distributed checkpoint (DCP), and each rank's record. docs/checkpoint-format.md describes both.
package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/penstock-go/penstock/internal/core/crc"
)

const (
	// Version is that of the format. A reader refuses any other.
	Version = 1
	// MaxStateBytes is the most state of one rank, names included.
	MaxStateBytes = 16 << 20
	// MaxBytes is the longest record.
	MaxBytes = 128 << 20
	// MaxWorld is the most ranks.
	MaxWorld = 1 << 20
)

// A Record says that one rank's shard is durable.
type Record struct {
	Version int    `json:"version"`
	Job     string `json:"job"`  // the same for the ranks that met, and for no others
	Name    string `json:"name"` // that the checkpoint's folder was saved under
	Save    int    `json:"save"` // how many saves of that name the job began before this one
	Rank    int    `json:"rank"`
	World   int    `json:"world"`
	// Replicated names the tensors that this rank has too, and left to another.
	Replicated []string          `json:"replicated,omitempty"`
	State      map[string][]byte `json:"state,omitempty"`
}

// SameSave reports whether two records belong to one checkpoint.
func (r *Record) SameSave(other *Record) bool {
	return r.Job == other.Job && r.Name == other.Name && r.Save == other.Save && r.World == other.World
}

// Mark returns the value of MarkKey in the shard that r stands for.
func (r *Record) Mark() string {
	return fmt.Sprintf("%s %d %d %d %s", r.Job, r.Save, r.Rank, r.World, r.Name)
}

// Every version starts so. The checksum is of all that follows its digits.
const (
	prefix    = `{"crc32c":"`
	sumDigits = 8
)

// Encode returns the content of r's file.
func (r Record) Encode() ([]byte, error) {
	r.Version = Version
	text, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	rest := fmt.Appendf(nil, "\",%s\n", text[1:])
	file := fmt.Appendf(nil, "%s%08x%s", prefix, crc.Of(rest), rest)
	if len(file) > MaxBytes {
		return nil, fmt.Errorf("the record would be %d bytes, and the limit is %d", len(file), MaxBytes)
	}
	return file, nil
}

// ErrDamaged matches the error of a record that is not as it was written.
var ErrDamaged = errors.New("the record is damaged")

// Decode checks the content of a file. The error of a later version matches [errors.ErrUnsupported].
func Decode(file []byte) (*Record, error) {
	body, ok := bytes.CutPrefix(file, []byte(prefix))
	if !ok || len(body) < sumDigits {
		return nil, fmt.Errorf("%w: it does not start with a checksum", ErrDamaged)
	}
	if stored, sum := string(body[:sumDigits]), fmt.Sprintf("%08x", crc.Of(body[sumDigits:])); stored != sum {
		return nil, fmt.Errorf("%w: it has the CRC32C %s, and was saved with %q", ErrDamaged, sum, stored)
	}
	var r Record
	err := json.Unmarshal(file, &r)
	switch {
	case r.Version > Version:
		return nil, fmt.Errorf("the record has version %d, and this Penstock reads version %d. Use a newer one: %w", r.Version, Version, errors.ErrUnsupported)
	case err != nil:
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	case r.Version != Version || r.Job == "" || r.Save < 0:
		return nil, fmt.Errorf("%w: it lacks its version, job or save", ErrDamaged)
	case r.Rank < 0 || r.Rank >= r.World || r.World > MaxWorld:
		return nil, fmt.Errorf("%w: it is of rank %d in a world of %d", ErrDamaged, r.Rank, r.World)
	}
	return &r, nil
}
