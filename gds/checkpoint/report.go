package checkpoint

import (
	"fmt"
	"io/fs"
	"slices"

	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A report tells the rank that commits that one rank's shards are durable, and what they hold. A rank that has failed leaves
// one without pieces.
type report struct {
	safetensors.Record
	// Order is how many saves of any name the rank began before this one.
	Order     int               `json:"order"`
	Parts     int               `json:"parts"`
	StateFile bool              `json:"state_file,omitempty"`
	Metadata  map[string]string `json:"metadata,omitempty"`
	Pieces    []reportedPiece   `json:"pieces,omitempty"`
}

// A reportedPiece has short keys, since the rank that commits parses one for each piece of each rank.
type reportedPiece struct {
	Name  string       `json:"n"`
	DType tensor.DType `json:"t"`
	Full  []int64      `json:"f"`
	Start []int64      `json:"a"`
	Shape []int64      `json:"s"`
	Part  int          `json:"p,omitempty"`
	// For a replicated piece: how many ranks have it, whether another one stores it, and the CRC32C of this rank's bytes.
	Holders int    `json:"h,omitempty"`
	Copy    bool   `json:"c,omitempty"`
	Sum     uint32 `json:"x,omitempty"`
}

// A merger makes the manifest from the reports, which it takes by rank.
type merger struct {
	manifest safetensors.Manifest
	entries  []tensor.Entry
	byName   map[string]int
	first    []int // by entry: the rank that gave its type and shape
	shards   int
	replicas map[string]*replica
	ordered  []*replica
}

// A replica is a replicated piece, as the first rank that has it reported it.
type replica struct {
	reportedPiece
	rank, passedBy int
}

func newMerger(id safetensors.SaveID, tag safetensors.Tag) *merger {
	m := &merger{byName: map[string]int{}, replicas: map[string]*replica{}}
	m.manifest.SaveID, m.manifest.Tag, m.manifest.Metadata = id, tag, map[string]string{}
	return m
}

func (m *merger) add(r *report) error {
	if r.Rank == 0 {
		m.manifest.Order = r.Order
	}
	for key, value := range r.Metadata {
		if _, known := m.manifest.Metadata[key]; !known {
			m.manifest.Metadata[key] = value
		}
	}
	for _, p := range r.Pieces {
		if err := m.addPiece(r.Rank, p); err != nil {
			return fmt.Errorf("tensor %q: %w", tensor.Clip(p.Name), err)
		}
	}
	m.manifest.AddRank(safetensors.RankGroup{Parts: r.Parts, State: r.State, StateFile: r.StateFile})
	m.shards += r.Parts
	return nil
}

func (m *merger) addPiece(rank int, p reportedPiece) error {
	i, known := m.byName[p.Name]
	if !known {
		i, m.byName[p.Name] = len(m.entries), len(m.entries)
		m.entries = append(m.entries, tensor.Entry{Info: tensor.Info{Name: p.Name, DType: p.DType, Shape: append([]int64{}, p.Full...)}})
		m.first = append(m.first, rank)
	}
	e := &m.entries[i]
	if p.DType != e.DType || !slices.Equal(p.Full, e.Shape) {
		return fmt.Errorf("rank %d says that it is %s and has the shape %v, and rank %d says %s %v", rank, p.DType, p.Full, m.first[i], e.DType, e.Shape)
	}
	box := tensor.Box{Start: append([]int64{}, p.Start...), Shape: append([]int64{}, p.Shape...)}
	if !p.Copy {
		e.Pieces = append(e.Pieces, tensor.Piece{Box: box, File: m.shards + p.Part, Size: tensor.Info{DType: p.DType, Shape: p.Shape}.Size()})
	}
	if p.Holders <= 1 || slices.Contains(p.Shape, 0) {
		return nil
	}
	key := fmt.Sprint(i, box)
	first := m.replicas[key]
	if first == nil {
		first = &replica{reportedPiece: p, rank: rank}
		m.replicas[key], m.ordered = first, append(m.ordered, first)
	}
	first.passedBy++
	if p.Sum != first.Sum {
		return fmt.Errorf("its piece %v is Replicated, but ranks %d and %d have different bytes", box, first.rank, rank)
	}
	return nil
}

func (m *merger) finish() (*safetensors.Manifest, error) {
	for _, r := range m.ordered {
		if r.passedBy != r.Holders {
			return nil, fmt.Errorf("tensor %q: rank %d takes its piece %v to be on every rank of a group of %d, and %d passed it",
				tensor.Clip(r.Name), r.rank, tensor.Box{Start: r.Start, Shape: r.Shape}, r.Holders, r.passedBy)
		}
	}
	return &m.manifest, m.manifest.SetTensors(m.entries)
}

// A refusal says why the ranks' pieces can never make a checkpoint.
type refusal struct{ cause error }

func (r refusal) Error() string {
	return "the ranks' pieces do not make a checkpoint: " + r.cause.Error()
}

func (r refusal) Unwrap() []error { return []error{r.cause, tensor.ErrFormat, fs.ErrInvalid} }
