package safetensors

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A Manifest lists a checkpoint's files, and says which of them has each piece of each tensor. Ranks and pieces that follow
// a regular pattern are stored once, so its size does not grow with the number of ranks.
//
// The manifest of a checkpoint of version 1 has only Record and Ranks.
type Manifest struct {
	Record
	Tag Tag `json:"tag,omitempty"`
	// Order is how many saves of any name the job began before this one.
	Order    int               `json:"order"`
	Ranks    []RankGroup       `json:"ranks"`
	Metadata map[string]string `json:"metadata,omitempty"`
	Tensors  []ManifestTensor  `json:"tensors"`
	Layouts  [][]pieceSeries   `json:"layouts"`
}

// A RankGroup is Count consecutive ranks that have the same number of shards, and the same state or each a file of it.
type RankGroup struct {
	Count     int               `json:"count"`
	Parts     int               `json:"parts"`
	State     map[string][]byte `json:"state,omitempty"`
	StateFile bool              `json:"state_file,omitempty"`
}

// A ManifestTensor is a whole tensor, and the index of the layout that lists its pieces.
type ManifestTensor struct {
	Name   string       `json:"name"`
	DType  tensor.DType `json:"dtype"`
	Shape  []int64      `json:"shape"`
	Layout int          `json:"layout"`
}

// A pieceSeries is Count pieces of one shape. Piece i is in the shard Part of rank Rank+i*RankStep, and starts at
// Start+i*Step.
type pieceSeries struct {
	Rank     int     `json:"rank"`
	Part     int     `json:"part,omitempty"`
	Start    []int64 `json:"start"`
	Shape    []int64 `json:"shape"`
	Count    int     `json:"count"`
	RankStep int     `json:"rank_step,omitempty"`
	Step     []int64 `json:"step,omitempty"`
}

// startOf sets start to that of piece i.
func (s *pieceSeries) startOf(i int, start []int64) []int64 {
	start = append(start[:0], s.Start...)
	for d, step := range s.Step {
		start[d] += int64(i) * step
	}
	return start
}

// ErrNoManifest matches the error of a folder without a manifest: one that PyTorch saved, or an incomplete one.
var ErrNoManifest = fmt.Errorf("the checkpoint is incomplete: it has no manifest, %s", ManifestName)

// ReadManifest reads the manifest of a checkpoint's folder.
func ReadManifest(in storage.FS, dir string) (*Manifest, error) {
	file, err := in.ReadFile(in.Join(dir, ManifestName), storage.MaxSmallBytes)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, format.Malformed("%w", ErrNoManifest)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", ManifestName, err)
	}
	return DecodeManifest(file)
}

// DecodeManifest checks the content of a manifest.
func DecodeManifest(file []byte) (*Manifest, error) {
	m := &Manifest{}
	err := DecodeRecord(file, 0, m)
	if err == nil && m.Version == 1 {
		m = &Manifest{Record: m.Record, Ranks: []RankGroup{{Count: 1, Parts: 1, State: m.State}, {Count: m.World - 1, Parts: 1, StateFile: true}}}
	}
	if err == nil {
		err = m.check()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", ManifestName, err)
	}
	return m, nil
}

func (m *Manifest) check() error {
	var ranks, shards int
	for _, g := range m.Ranks {
		if g.Count < 0 || g.Count > MaxWorld || g.Parts < 1 || g.Parts > maxIndexShards || shards > maxIndexShards {
			return format.Malformed("it lists %d ranks with %d shards each", g.Count, g.Parts)
		}
		ranks, shards = ranks+g.Count, shards+g.Count*g.Parts
	}
	if ranks != m.World || shards > maxIndexShards || !isShard(m.Tag.ShardName(Shard{})) {
		return format.Malformed("it lists %d shards of %d ranks with the tag %q, in a world of %d", shards, ranks, tensor.Clip(string(m.Tag)), m.World)
	}
	seen := make(map[string]bool, len(m.Tensors))
	for _, t := range m.Tensors {
		_, err := tensor.ByteSize(t.DType, t.Shape)
		if err != nil || seen[t.Name] || len(t.Shape) > tensor.MaxDimensions || t.Layout < 0 || t.Layout >= len(m.Layouts) {
			return format.Malformed("tensor %q is listed twice, or has a wrong type, shape or layout", tensor.Clip(t.Name))
		}
		seen[t.Name] = true
		var pieces int
		for _, s := range m.Layouts[t.Layout] {
			if pieces += s.Count; s.Count < 1 || s.Count > m.World || pieces > shards || len(s.Step) > len(s.Start) || !(tensor.Box{Start: s.Start, Shape: s.Shape}).Within(t.Shape) {
				return format.Malformed("tensor %q has pieces that do not fit it", tensor.Clip(t.Name))
			}
		}
	}
	return nil
}

// Shards returns all the shards, by rank.
func (m *Manifest) Shards() (all []Shard) {
	var rank int
	for _, g := range m.Ranks {
		for range g.Count {
			for part := range g.Parts {
				all = append(all, Shard{rank, part, g.Parts})
			}
			rank++
		}
	}
	return all
}

func (m *Manifest) stateName(rank int) string {
	if m.Version == 1 {
		return RecordName(rank)
	}
	return m.Tag.StateName(rank)
}

// CheckListing fails if a folder's sorted names lack a file of the checkpoint.
func (m *Manifest) CheckListing(names []string) error {
	var rank int
	for _, g := range m.Ranks {
		for range g.Count {
			var needed []string
			for part := range g.Parts {
				needed = append(needed, m.Tag.ShardName(Shard{rank, part, g.Parts}))
			}
			if g.StateFile {
				needed = append(needed, m.stateName(rank))
			}
			for _, name := range needed {
				if _, found := slices.BinarySearch(names, name); !found {
					return errMissing(name)
				}
			}
			rank++
		}
	}
	return nil
}

// shardsWith returns the shards that have a part of any of the boxes, which are by the name of their tensor.
func (m *Manifest) shardsWith(wanted map[string][]tensor.Box) []Shard {
	needed := map[Shard]bool{}
	var start []int64
	for _, t := range m.Tensors {
		boxes := wanted[t.Name]
		for k := 0; k < len(m.Layouts[t.Layout]) && len(boxes) > 0; k++ {
			s := &m.Layouts[t.Layout][k]
			for i := range s.Count {
				start = s.startOf(i, start)
				if slices.ContainsFunc(boxes, tensor.Box{Start: start, Shape: s.Shape}.Meets) {
					needed[Shard{Rank: s.Rank + i*s.RankStep, Part: s.Part}] = true
				}
			}
		}
	}
	return slices.DeleteFunc(m.Shards(), func(s Shard) bool { return !needed[Shard{Rank: s.Rank, Part: s.Part}] })
}

// AddRank appends the next rank.
func (m *Manifest) AddRank(g RankGroup) {
	if n := len(m.Ranks) - 1; n >= 0 && m.Ranks[n].Parts == g.Parts && m.Ranks[n].StateFile == g.StateFile && maps.EqualFunc(m.Ranks[n].State, g.State, bytes.Equal) {
		m.Ranks[n].Count++
		return
	}
	g.Count = 1
	m.Ranks = append(m.Ranks, g)
}

// SetTensors fills in the tensors, once the ranks have been added. The File of each piece is an index into Shards. It fails
// if pieces overlap or leave a gap.
func (m *Manifest) SetTensors(entries []tensor.Entry) error {
	shards, layouts := m.Shards(), map[string]int{}
	for i := range entries {
		e := &entries[i]
		if err := e.CheckPieces(func(file int) string { return fmt.Sprint("the save of rank ", shards[file].Rank) }); err != nil {
			return fmt.Errorf("tensor %q: %w", tensor.Clip(e.Name), err)
		}
		layout := seriesOf(e.Pieces, shards)
		key, err := json.Marshal(layout)
		if err != nil {
			return err
		}
		index, known := layouts[string(key)]
		if !known {
			index, layouts[string(key)] = len(m.Layouts), len(m.Layouts)
			m.Layouts = append(m.Layouts, layout)
		}
		m.Tensors = append(m.Tensors, ManifestTensor{e.Name, e.DType, e.Shape, index})
	}
	return m.check()
}

// seriesOf joins pieces into series, and leaves out those that are empty.
func seriesOf(pieces []tensor.Piece, shards []Shard) (all []pieceSeries) {
	slices.SortStableFunc(pieces, func(a, b tensor.Piece) int { return cmp.Compare(shards[a.File].Part, shards[b.File].Part) })
	var next []int64
	for _, p := range pieces {
		if p.Size == 0 {
			continue
		}
		shard := shards[p.File]
		if n := len(all) - 1; n >= 0 && all[n].Part == shard.Part && slices.Equal(all[n].Shape, p.Shape) {
			s := &all[n]
			if s.Count == 1 {
				s.RankStep, s.Step = shard.Rank-s.Rank, slices.Clone(p.Start)
				for d := range s.Step {
					s.Step[d] -= s.Start[d]
				}
			}
			if next = s.startOf(s.Count, next); shard.Rank == s.Rank+s.Count*s.RankStep && slices.Equal(next, p.Start) {
				s.Count++
				continue
			}
		}
		all = append(all, pieceSeries{Rank: shard.Rank, Part: shard.Part, Start: p.Start, Shape: p.Shape, Count: 1})
	}
	return all
}

// A Place is where a piece starts in its tensor, and that tensor's shape.
type Place struct {
	Start []int64 `json:"saved_offsets"`
	Shape []int64 `json:"penstock_shape"`
}

// ShardMetadata returns the metadata of one of a rank's shards: the user's, and what tells where its pieces lie.
func ShardMetadata(user map[string]string, mark string, places map[string]Place) (map[string]string, error) {
	text, err := json.Marshal(places)
	metadata := maps.Clone(user)
	metadata[versionKey], metadata[placesKey], metadata[markKey] = "1.0", string(text), mark
	return metadata, err
}

// IsMarked reports whether a shard's header says that Penstock wrote it.
func IsMarked(in storage.FS, name string) bool {
	r := &reader{Model: &format.Model{}, in: in}
	r.expect(1)
	defer r.Close()
	return r.readShard(0, name) == nil && r.headers[0].metadata[markKey] != ""
}
