package safetensors

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/bits"
	"slices"

	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/weights"
)

// An index is what is kept of one, to explain the tensors that its shards lack.
type index struct {
	in      weights.FS
	name    string
	bases   []string  // of the shards, sorted
	missing []error   // by shard; nil for one that is there
	absent  weightMap // the tensors that are not where it says
}

func loadIndex(in weights.FS, name string) (weightMap, error) {
	file, err := in.Open(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return readIndex(file, file.Size())
}

// openIndexed opens the shards, and keeps of each the tensors that the index puts there.
func (src *source) openIndexed(in weights.FS, name string, mayLackShards bool) error {
	listed, err := loadIndex(in, name)
	if err != nil {
		return err
	}
	x := &index{in: in, name: name, bases: listed.shards()}
	x.missing, src.shards = make([]error, len(x.bases)), make([]*shard, len(x.bases))
	passedOver := make([][]Entry, len(x.bases))
	dir, _ := in.Split(name)
	err = weights.ReadHeaders(len(x.bases), func(i int) error {
		sh, err := openShard(in, in.Join(dir, x.bases[i]))
		switch {
		case errors.Is(err, fs.ErrNotExist) && mayLackShards:
			x.missing[i] = err
			return nil
		case errors.Is(err, fs.ErrNotExist):
			return x.missingShard(i, err)
		case err != nil:
			return fmt.Errorf("shard %q: %w", clip(x.bases[i]), err)
		case i >= weights.HeldObjects:
			sh.object.Close()
		}
		src.shards[i], passedOver[i] = sh, sh.keepListed(listed, x.bases[i])
		return nil
	})
	src.shards = slices.DeleteFunc(src.shards, func(sh *shard) bool { return sh == nil })
	src.passedOver = slices.Concat(passedOver...)
	if err != nil || src.count() == len(listed) {
		return err
	}
	for _, e := range src.entries() {
		delete(listed, e.Name)
	}
	x.absent, src.incomplete = listed, x
	return nil
}

// keepListed leaves the shard with the tensors that the index puts in it, and returns its others.
func (sh *shard) keepListed(listed weightMap, base string) (others []Entry) {
	kept := sh.entries[:0]
	for _, e := range sh.entries {
		if listed[e.Name] == base {
			kept = append(kept, e)
		} else {
			others = append(others, e)
		}
	}
	sh.entries = kept
	return others
}

// checkComplete fails if filter wants a tensor that the index lists and the shards lack. Nil wants all.
//
// Of such a tensor only the name is known. A filter that goes by type or size must not leave it out by
// accident, so it is asked as if the tensor were like each kind that is there.
func (src *source) checkComplete(ctx context.Context, filter func(Info) bool) error {
	x := src.incomplete
	if x == nil {
		return nil
	}
	kinds := kindsOf(src.entries())
	var first string
	var found bool
	for name := range x.absent {
		if ctx.Err() != nil {
			return track.Cancelled(ctx)
		}
		wanted := func(like Info) bool { return filter(Info{name, like.DType, slices.Clone(like.Shape)}) }
		if (!found || name < first) && (filter == nil || len(kinds) == 0 || slices.ContainsFunc(kinds, wanted)) {
			first, found = name, true
		}
	}
	if !found {
		return nil
	}
	i, _ := slices.BinarySearch(x.bases, x.absent[first])
	if x.missing[i] != nil {
		return fmt.Errorf("tensor %q: %w", clip(first), x.missingShard(i, x.missing[i]))
	}
	return malformed("the index disagrees with its shards, as when they come from different saves: "+
		"it puts tensor %q in %q, which does not have it%s", clip(first), clip(x.bases[i]), x.staleness())
}

// kindsOf returns one tensor of each dtype, number of dimensions and order of size.
func kindsOf(all []Entry) (kinds []Info) {
	const most = 256
	type kind struct {
		dtype                DType
		dimensions, sizeBits int
	}
	seen := map[kind]bool{}
	for _, e := range all {
		k := kind{e.DType, len(e.Shape), bits.Len64(uint64(e.size))}
		if !seen[k] && len(kinds) < most {
			seen[k], kinds = true, append(kinds, e.Info)
		}
	}
	return kinds
}

func (x *index) missingShard(i int, cause error) error {
	return fmt.Errorf("shard %q, %d of %d, is missing: %w%s", clip(x.bases[i]), i+1, len(x.bases), cause, x.staleness())
}

// staleness is the end of a message, if the folder suggests why the index does not fit.
func (x *index) staleness() string {
	other, found := x.in.UnindexedShard(x.name, x.bases)
	if !found {
		return ""
	}
	return fmt.Sprintf(". The folder has another whole set of shards, from %q on, so the index may be stale. Fetch the one that belongs to them", clip(other))
}
