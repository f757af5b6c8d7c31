package model

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/moby/sys/mountinfo"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/ranks"
	"github.com/penstock-go/penstock/internal/record"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A Conversion writes a model as safetensors with checksums.
type Conversion struct {
	Source     *weights.Source
	From       *weights.Contents // of Source
	Through    target.Target
	To         string
	OnProgress func(done, total int64)
}

// CheckConvertible fails for a tensor whose type safetensors lacks.
func CheckConvertible(c *weights.Contents) error {
	for _, e := range c.Tensors {
		if e.DType.Bits() == 0 {
			return fmt.Errorf("tensor %q has the type %s, which safetensors lacks. Convert a model that is not quantized", tensor.Clip(e.Name), e.DType)
		}
	}
	return nil
}

// IsFileName reports whether a save to path makes one file, and not a folder.
func IsFileName(path string) bool { return strings.HasSuffix(strings.ToLower(path), ".safetensors") }

// metadata leaves out GGUF's, which is typed and describes that format's own layout.
func (c *Conversion) metadata() map[string]string {
	if c.From.TypedMetadata != nil {
		return nil
	}
	return c.From.Metadata
}

// Alone writes a file, or a folder of shards.
func (c *Conversion) Alone(ctx context.Context, maxShardBytes int64) (written []safetensors.Info, err error) {
	return c.save(ctx, c.To, Whole(c.From.Tensors), &safetensors.SaveOptions{Checksums: true, Metadata: c.metadata(), MaxShardBytes: maxShardBytes})
}

func (c *Conversion) save(ctx context.Context, path string, shares []Share, opts *safetensors.SaveOptions) ([]safetensors.Info, error) {
	infos := make([]safetensors.Info, len(shares))
	for i, s := range shares {
		infos[i] = safetensors.Info{Name: s.Name, DType: s.DType, Shape: s.Box.Shape}
	}
	batches := func(yield func([]safetensors.Data, error) bool) {
		for batch, err := range Stream(ctx, c.Source, c.Through.Handle(), shares, weights.LoadOptions{OnProgress: c.OnProgress}) {
			data := make([]safetensors.Data, len(batch))
			for i, d := range batch {
				data[i] = d.Data
			}
			if !yield(data, err) {
				return
			}
		}
	}
	if h := c.Through.GPU; h != nil {
		return infos, safetensors.SaveStream(ctx, h, path, infos, batches, opts)
	}
	return infos, safetensors.SaveStream(ctx, c.Through.Host, path, infos, batches, opts)
}

// A Team is the ranks that convert together, and how they cut each tensor.
type Team struct {
	Dim, Rank, World int
	Patience         time.Duration // for the others to come, and then to finish
}

// Together writes this rank's part of one checkpoint, and returns when all of that is durable.
func (c *Conversion) Together(ctx context.Context, team Team) (written []safetensors.Info, err error) {
	shares, places, err := team.sharesOf(c.From)
	if err != nil {
		return nil, err
	}
	place, name, err := placeOf(c.To)
	if err != nil {
		return nil, err
	}
	meeting, stop := context.WithTimeout(ctx, team.Patience)
	defer stop()
	job, err := ranks.Meet(meeting, place, team.Rank, team.World, func() error {
		_ = place.Tidy(ctx, "") // what stays is only waste
		return place.Settle(ctx, name)
	})
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", c.To, err)
	}
	save := job.Begin(name)
	shardCtx, path, opts, err := save.Shard(ctx, places, c.metadata())
	if err == nil {
		written, err = c.save(shardCtx, path, shares, opts)
	}
	if err = save.Finish(ctx, err); err == nil {
		waiting, stop := context.WithTimeout(ctx, team.Patience)
		defer stop()
		err = save.Wait(waiting)
	}
	if err = errors.Join(err, job.Close()); err != nil {
		return nil, fmt.Errorf("write %s: %w", c.To, err)
	}
	if team.Rank == 0 {
		_ = os.RemoveAll(place.Work) // likewise
	}
	return written, nil
}

// sharesOf deals out the tensors that lack the dimension whole, to the ranks in turn.
func (t Team) sharesOf(c *weights.Contents) (shares []Share, places *record.Places, err error) {
	places = &record.Places{}
	var whole int
	for _, s := range Whole(c.Tensors) {
		cut, err := tensor.Shard(s.Shape, t.Dim, t.Rank, t.World)
		if err != nil {
			return nil, nil, err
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
		places.Add(s.Name, record.Place{Start: s.Box.Start, Shape: s.Shape})
	}
	return shares, places, nil
}

// placeOf checks that the ranks can put a whole folder at path, and that nothing but a checkpoint would be lost.
func placeOf(path string) (_ ranks.Place, name string, err error) {
	full, err := commit.Absolute(path)
	if err != nil {
		return ranks.Place{}, "", err
	}
	full = commit.Resolve(full)
	dir, name := filepath.Dir(full), filepath.Base(full)
	place := ranks.Place{Dir: dir, Work: filepath.Join(dir, "."+name+".penstock")}
	listing, _ := os.ReadDir(full) // CheckReplaceable meets the same error
	for _, entry := range listing {
		if base := entry.Name(); !record.IsShard(base) && !record.IsRecord(base) {
			return place, name, fmt.Errorf("the ranks replace a whole folder, and %s holds %q. Name a new one: %w", path, base, fs.ErrExist)
		}
	}
	if isMount, _ := mountinfo.Mounted(full); isMount {
		return place, name, fmt.Errorf("the ranks replace a whole folder, and %s is a mount point. Name a new one within it: %w", path, fs.ErrExist)
	}
	return place, name, place.CheckReplaceable(name)
}
