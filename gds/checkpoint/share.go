package checkpoint

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/tensor"
)

const (
	maxStateBytes = 16 << 20
	// A larger state gets a file of its own, so that other ranks need not read it with the manifest.
	maxInlineStateBytes = 256
)

// A share is one rank's part of a save, laid out.
type share struct {
	report report
	// files are the rank's shards, and last a file without a name that holds its copies, which are only summed.
	files   []safetensors.File
	tensors []tensor.Tensor // in the order of the files' slots, and of report.Pieces
	state   State           // if it is too large for the report
}

// newShare keeps nothing of its arguments but the pieces' memory.
func newShare(cfg Config, pieces []Piece, opts *SaveOptions) (*share, error) {
	s := &share{report: report{Metadata: map[string]string{"format": "pt"}, Pieces: make([]reportedPiece, 0, len(pieces))}}
	maps.Copy(s.report.Metadata, opts.Metadata)
	if err := s.copyState(opts.State); err != nil {
		return nil, fmt.Errorf("%w: %w", err, fs.ErrInvalid)
	}
	described := make([]reportedPiece, len(pieces))
	for i := range pieces {
		p := &pieces[i]
		box, full, err := p.place()
		if err != nil {
			return nil, err
		}
		described[i] = reportedPiece{Name: p.Name, DType: p.DType, Full: slices.Clone(full), Start: slices.Clone(box.Start), Shape: slices.Clone(p.Shape)}
	}
	if err := chooseStorers(cfg, pieces, described); err != nil {
		return nil, err
	}
	// A shard holds one piece of a tensor, as PyTorch requires. So a tensor's second piece goes into the second shard.
	byFile, counts := [][]int{nil}, make(map[string]int, len(pieces))
	var copies []int
	for i := range described {
		p := &described[i]
		if p.Copy {
			copies = append(copies, i)
			continue
		}
		if p.Part = counts[p.Name]; p.Part == len(byFile) {
			byFile = append(byFile, nil)
		}
		byFile[p.Part], counts[p.Name] = append(byFile[p.Part], i), p.Part+1
	}
	s.report.Parts = len(byFile)
	for file, members := range append(byFile, copies) {
		infos := make([]tensor.Info, len(members))
		for k, i := range members {
			infos[k] = pieces[i].Info
			s.tensors, s.report.Pieces = append(s.tensors, pieces[i].Tensor), append(s.report.Pieces, described[i])
		}
		if file < s.report.Parts { // a copy is checked by the rank that stores it
			if err := safetensors.CheckTensors(infos, s.report.Metadata); err != nil {
				return nil, fmt.Errorf("%w: %w", err, fs.ErrInvalid)
			}
		}
		s.files = append(s.files, safetensors.LayOut(infos, 0)...)
	}
	return s, nil
}

func (s *share) copyState(state State) error {
	var total int
	own := make(State, len(state))
	for name, value := range state {
		if !utf8.ValidString(name) {
			return fmt.Errorf("the name of the state %q is not UTF-8", tensor.Clip(name))
		}
		if total += len(name) + len(value); total > maxStateBytes {
			return errors.New("the state has more than 16 MiB. Save what is large as a tensor of U8")
		}
		own[name] = bytes.Clone(value)
	}
	if s.report.StateFile = total > maxInlineStateBytes; s.report.StateFile {
		s.state = own
	} else {
		s.report.State = own
	}
	return nil
}

// chooseStorers marks the replicated pieces that another rank stores as copies. The ranks of a group all pass the same
// pieces, so each computes the same assignment without asking the others: the largest piece first, each to the rank that has
// the fewest bytes so far.
func chooseStorers(cfg Config, pieces []Piece, described []reportedPiece) error {
	type group struct{ ranks, pieces []int }
	groups := map[string]*group{}
	var last *group // most pieces have the same Group as the one before
	var lastGiven []int
	for i := range pieces {
		p := &pieces[i]
		if !p.Replicated && p.Group == nil {
			continue
		}
		if last == nil || !slices.Equal(p.Group, lastGiven) || !p.Replicated {
			ranks := slices.Compact(slices.Sorted(slices.Values(p.Group)))
			if len(ranks) == 0 || len(ranks) == cfg.World && ranks[0] == 0 && ranks[len(ranks)-1] == cfg.World-1 {
				ranks = nil
			}
			if !p.Replicated || ranks != nil && (ranks[0] < 0 || ranks[len(ranks)-1] >= cfg.World || !slices.Contains(ranks, cfg.Rank)) {
				return fmt.Errorf("tensor %q: a Group is for a Replicated piece, and lists ranks of the world, this one among them: %w", tensor.Clip(p.Name), fs.ErrInvalid)
			}
			key := fmt.Sprint(ranks)
			if groups[key] == nil {
				groups[key] = &group{ranks: ranks}
			}
			last, lastGiven = groups[key], p.Group
		}
		last.pieces = append(last.pieces, i)
	}
	for _, g := range groups {
		slices.SortFunc(g.pieces, func(a, b int) int {
			return cmp.Or(cmp.Compare(pieces[b].Size(), pieces[a].Size()), cmp.Compare(pieces[a].Name, pieces[b].Name), slices.Compare(described[a].Start, described[b].Start))
		})
		holders, own := cfg.World, cfg.Rank
		if g.ranks != nil {
			holders, own = len(g.ranks), slices.Index(g.ranks, cfg.Rank)
		}
		loads := make([]int64, min(holders, len(g.pieces)))
		for _, i := range g.pieces {
			storer := slices.Index(loads, slices.Min(loads))
			loads[storer] += max(pieces[i].Size(), 1)
			described[i].Holders, described[i].Copy = holders, storer != own
		}
	}
	return nil
}

// encodeHeaders names the shards and gives them their headers.
func (s *share) encodeHeaders(tag safetensors.Tag) error {
	pieces := s.report.Pieces
	for part := range s.report.Parts {
		f := &s.files[part]
		places := make(map[string]safetensors.Place, len(f.Slots))
		for _, p := range pieces[:len(f.Slots)] {
			places[p.Name] = safetensors.Place{Start: append([]int64{}, p.Start...), Shape: append([]int64{}, p.Full...)}
		}
		pieces = pieces[len(f.Slots):]
		metadata, err := safetensors.ShardMetadata(s.report.Metadata, s.report.Mark(s.report.Rank), places)
		if err == nil {
			err = f.EncodeHeader(metadata)
		}
		if err != nil {
			return err
		}
		f.Name = tag.ShardName(safetensors.Shard{Rank: s.report.Rank, Part: part, Parts: s.report.Parts})
	}
	return nil
}

// sumReplicas puts the checksum of each replicated piece into the report, once the files have been written.
func (s *share) sumReplicas() {
	pieces := s.report.Pieces
	for _, f := range s.files {
		for i, slot := range f.Slots {
			if pieces[i].Holders > 1 {
				pieces[i].Sum, _ = slot.Sums.Total() // a file is published only when it is whole
			}
		}
		pieces = pieces[len(f.Slots):]
	}
}
