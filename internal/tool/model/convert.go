package model

import (
	"context"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/penstock-go/penstock/gds/checkpoint"
	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/save"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A Conversion writes a model as safetensors with checksums.
type Conversion struct {
	Source     *weights.Source
	From       *weights.Contents // of Source
	Export     Export
	Tensors    []weights.Entry // those that Export has chosen
	Through    target.Target
	To         string
	OnProgress func(done, total int64)
}

// metadata leaves out GGUF's, which is typed and describes that format's own layout.
func (c *Conversion) metadata() map[string]string {
	if c.From.TypedMetadata != nil {
		return nil
	}
	return c.From.Metadata
}

// stem names the files of a folder. peft and diffusers look for names of their own, so those are kept.
func (c *Conversion) stem() string {
	for _, stem := range []string{"adapter_model", "diffusion_pytorch_model"} {
		if len(c.From.Files) > 0 && strings.HasPrefix(path.Base(c.From.Files[0]), stem) {
			return stem
		}
	}
	return "model"
}

// CheckDestination fails if writing c.To could replace or hide the source, whose address is from, or a model beside it.
func (c *Conversion) CheckDestination(from string) error {
	to, single := placeOf(c.To), c.stem()+".safetensors"
	files := []string{from}
	if storage.SchemeOf(from) == "" {
		files = append(files, c.From.Files...)
	}
	var replaces, isBeside bool
	for _, address := range files {
		dir, base := path.Split(address)
		// A save replaces a link that it finds, so both a link's own place and its target count.
		for _, name := range []string{placeOf(address), placeOf(dir) + "/" + base} {
			dir, base := path.Split(name)
			isOurs := c.From.Format == weights.Safetensors && (strings.HasPrefix(base, c.stem()) || strings.HasPrefix(base, "shard-"))
			replaces = replaces || name == to && (c.From.Format == weights.Safetensors || save.IsFileName(to)) || dir == to+"/" && isOurs
			isBeside = isBeside || name == to || dir == to+"/" || dir+single == to || name+"/"+single == to
		}
	}
	exists := func(name string) bool {
		_, err := os.Lstat(path.Join(strings.TrimSuffix(to, single), name))
		return err == nil
	}
	var harm string
	switch {
	case replaces:
		harm = "replace the model that is being read"
	case isBeside && (exists(single) || exists(single+".index.json")):
		harm = "replace the model that the source's folder has"
	case isBeside && c.Export.changes():
		harm = "hide the source, as its folder would then stand for the export"
	default:
		return nil
	}
	return fmt.Errorf("writing %s would %s. Name another destination: %w", storage.Shown(c.To), harm, fs.ErrInvalid)
}

// placeOf is the same for all the spellings of an address.
func placeOf(address string) string {
	if storage.SchemeOf(address) != "" {
		return strings.TrimRight(address, "/")
	}
	full, _ := commit.Absolute(address) // without a working directory, the save fails too
	return commit.Resolve(full)
}

// Alone writes a file, or a folder of shards.
func (c *Conversion) Alone(ctx context.Context, maxShardBytes int64) (written []safetensors.Info, err error) {
	written, batches := c.stream(ctx, Whole(c.Tensors))
	opts := &safetensors.SaveOptions{Metadata: c.metadata(), MaxShardBytes: maxShardBytes}
	if !save.IsFileName(c.To) {
		opts.Name = c.stem()
	}
	if h := c.Through.GPU; h != nil {
		return written, safetensors.SaveStream(ctx, h, c.To, written, batches, opts)
	}
	return written, safetensors.SaveStream(ctx, c.Through.Host, c.To, written, batches, opts)
}

// stream returns the shares as tensors, and their bytes.
func (c *Conversion) stream(ctx context.Context, shares []Share) ([]weights.Info, iter.Seq2[[]weights.Data, error]) {
	infos, converts := make([]weights.Info, len(shares)), false
	for i, s := range shares {
		infos[i] = c.Export.result(weights.Info{Name: s.Name, DType: s.DType, Shape: s.Box.Shape})
		converts = converts || infos[i].DType != s.DType
	}
	for i := range shares {
		shares[i].OnHost = converts
	}
	batches := Stream(ctx, c.Source, c.Through.Handle(), shares, weights.LoadOptions{Verify: Strictest(c.From), OnProgress: c.OnProgress})
	if converts {
		return infos, c.Export.convertAhead(batches)
	}
	return infos, func(yield func([]weights.Data, error) bool) {
		for batch, err := range batches {
			data := make([]weights.Data, len(batch))
			for i, d := range batch {
				data[i] = d.Data
			}
			if !yield(data, err) {
				return
			}
		}
	}
}

// A Team is the ranks that convert together, and how they cut each tensor.
type Team struct {
	Dim, Rank, World int
	Patience         time.Duration // for the others to come, and then to finish
}

// Together writes this rank's part of one checkpoint, and returns when all of that is durable.
func (c *Conversion) Together(ctx context.Context, team Team) (written []safetensors.Info, err error) {
	shares, err := team.sharesOf(c.Tensors)
	if err != nil {
		return nil, err
	}
	written, batches := c.stream(ctx, shares)
	pieces := make([]checkpoint.Piece, len(shares))
	for i, s := range shares {
		pieces[i] = checkpoint.Piece{Tensor: weights.Tensor{Info: written[i]}, FullShape: s.Shape, Start: s.Box.Start}
	}
	opts := checkpoint.WriteOptions{Rank: team.Rank, World: team.World, Metadata: c.metadata(), Timeout: team.Patience}
	return written, checkpoint.Write(ctx, c.Through.Handle(), c.To, pieces, batches, opts)
}

// sharesOf deals out the tensors that lack the dimension whole, to the ranks in turn.
func (t Team) sharesOf(tensors []weights.Entry) (shares []Share, err error) {
	var whole int
	for _, s := range Whole(tensors) {
		cut, err := tensor.Shard(s.Shape, t.Dim, t.Rank, t.World)
		if err != nil {
			return nil, err
		}
		if cut == nil {
			whole++
		}
		if cut != nil {
			s.Box.Shape = slices.Clone(s.Shape)
			s.Box.Start[cut.Dim], s.Box.Shape[cut.Dim] = cut.Start, cut.End-cut.Start
		} else if whole%t.World != t.Rank {
			continue
		}
		shares = append(shares, s)
	}
	return shares, nil
}
