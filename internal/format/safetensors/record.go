package safetensors

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/internal/core/crc"
	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

const (
	// CheckpointVersion is the version of the checkpoint format that saves write.
	CheckpointVersion = 2
	// MaxWorld is the most ranks.
	MaxWorld = 1 << 20
)

// A SaveID is the same for the files of one checkpoint, and for no others.
type SaveID struct {
	Job   string `json:"job"`  // the same for the ranks that met
	Name  string `json:"name"` // of the folder that it was saved to
	Save  int    `json:"save"` // how many saves of that name the job began before this one
	World int    `json:"world"`
}

// Mark returns the value by which a rank's shards name their save.
func (id SaveID) Mark(rank int) string {
	return fmt.Sprintf("%s %d %d %d %s", id.Job, id.Save, rank, id.World, id.Name)
}

// UniqueTag returns a tag that no other save of that name has.
func (id SaveID) UniqueTag() Tag { return Tag(fmt.Sprintf("%s-%d", id.Job, id.Save)) }

// A Record is what every JSON file of a checkpoint begins with. Version 1 has one for each rank. Version 2 has the
// [Manifest], and one for each rank whose state is large.
type Record struct {
	Version int `json:"version"`
	SaveID
	Rank  int               `json:"rank"`
	State map[string][]byte `json:"state,omitempty"`
}

func (r *Record) record() *Record { return r }

// A recorded is a struct that embeds a Record.
type recorded interface{ record() *Record }

// Every version starts so. The checksum is of all that follows its digits.
const (
	recordPrefix = `{"crc32c":"`
	sumDigits    = 8
)

// EncodeRecord returns the content of a record's file.
func EncodeRecord(r recorded) ([]byte, error) {
	r.record().Version = CheckpointVersion
	text, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	rest := fmt.Appendf(nil, "\",%s\n", text[1:])
	file := fmt.Appendf(nil, "%s%08x%s", recordPrefix, crc.Of(rest), rest)
	if len(file) > storage.MaxSmallBytes {
		return nil, fmt.Errorf("the record would be %d bytes, and the limit is %d: %w", len(file), storage.MaxSmallBytes, fs.ErrInvalid)
	}
	return file, nil
}

// DecodeRecord checks the content of a rank's file. The error of a later version matches [errors.ErrUnsupported].
func DecodeRecord(file []byte, rank int, into recorded) error {
	body, ok := bytes.CutPrefix(file, []byte(recordPrefix))
	if !ok || len(body) < sumDigits {
		return format.Malformed("the record is damaged: it does not start with a checksum")
	}
	if stored, sum := string(body[:sumDigits]), fmt.Sprintf("%08x", crc.Of(body[sumDigits:])); stored != sum {
		return format.Malformed("the record is damaged: it has the CRC32C %s, and was saved with %q: %w", sum, stored, tensor.ErrChecksum)
	}
	err := json.Unmarshal(file, into)
	switch r := into.record(); {
	case r.Version > CheckpointVersion:
		return fmt.Errorf("the checkpoint has version %d, and this Penstock reads up to version %d. Use a newer one: %w", r.Version, CheckpointVersion, errors.ErrUnsupported)
	case err != nil:
		return format.Malformed("the record is damaged: %w", err)
	case r.Version < 1 || r.Job == "" || r.Save < 0:
		return format.Malformed("the record is damaged: it lacks its version, job or save")
	case r.Rank != rank || r.Rank >= r.World || r.World > MaxWorld:
		return format.Malformed("the record is damaged: it is of rank %d in a world of %d", r.Rank, r.World)
	}
	return nil
}

func readRecord(in storage.FS, dir, base string, rank int, into recorded) error {
	file, err := in.ReadFile(in.Join(dir, base), storage.MaxSmallBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return errMissing(base)
	} else if err == nil {
		err = DecodeRecord(file, rank, into)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", base, err)
	}
	return nil
}

// ReadStates returns the state of each rank. It opens no file for a rank that is not wanted, whose state may then be nil.
func (m *Manifest) ReadStates(in storage.FS, dir string, wanted func(rank int) bool) ([]map[string][]byte, error) {
	const atOnce = 16
	states := make([]map[string][]byte, 0, m.World)
	var inFiles []int
	for _, group := range m.Ranks {
		for range group.Count {
			if group.StateFile && wanted(len(states)) {
				inFiles = append(inFiles, len(states))
			}
			states = append(states, cloneState(group.State))
		}
	}
	var reading errgroup.Group
	reading.SetLimit(atOnce)
	for _, rank := range inFiles {
		reading.Go(func() error {
			var r Record
			err := readRecord(in, dir, m.stateName(rank), rank, &r)
			if err == nil && r.SaveID != m.SaveID {
				err = format.Malformed("%s is of another save than %s", m.stateName(rank), ManifestName)
			}
			states[rank] = r.State
			return err
		})
	}
	return states, reading.Wait()
}

func cloneState(state map[string][]byte) (own map[string][]byte) {
	for name, value := range state {
		if own == nil {
			own = make(map[string][]byte, len(state))
		}
		own[name] = bytes.Clone(value)
	}
	return own
}
