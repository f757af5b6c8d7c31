package safetensors

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"math/bits"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/core/track"
	stformat "github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
)

// Shards have names of their own for each save, so that no save writes over a file that an index lists.
const shardFormat = "%s-%05d-of-%05d.penstock-%x" + fileSuffix

var shardEnd = regexp.MustCompile(`^-\d{5,}-of-\d{5,}\.penstock-[0-9a-f]{16}\.safetensors$`)

// vLLMStem begins the name of the only index that vLLM looks for.
const vLLMStem = "model"

// modelNames are the names of one model's files in a folder.
type modelNames struct{ stem, single, index string }

func newModelNames(name, variant string) (*modelNames, error) {
	name = cmp.Or(name, "model")
	both := name + variant
	if name[0] == '.' || len(both) > 128 || !utf8.ValidString(both) || strings.ContainsAny(both, "/\\\x00") || strings.Contains(variant, ".") {
		return nil, fmt.Errorf("the Name %q and the Variant %q do not make the name of a file", clip(name), clip(variant))
	}
	if strings.HasSuffix(name, fileSuffix) {
		return nil, fmt.Errorf("the Name %q is to be given without %s", name, fileSuffix)
	}
	files := stformat.StandardNames(name, variant)
	return &modelNames{stem: strings.TrimSuffix(files[0], fileSuffix), single: files[0], index: files[1]}, nil
}

func (n *modelNames) isOurShard(base string) bool {
	end, ok := strings.CutPrefix(base, n.stem)
	return ok && shardEnd.MatchString(end)
}

// nameImages gives each its name in the folder.
func (n *modelNames) nameImages(images []image) {
	var id [8]byte
	_, _ = rand.Read(id[:]) // it cannot fail
	for i := range images {
		images[i].Name = fmt.Sprintf(shardFormat, n.stem, i+1, len(images), id)
	}
	if len(images) == 1 {
		images[0].Name = n.single
	}
}

// saveFolder makes the images the folder's checkpoint. Readers take the single file or the index, whichever they
// prefer of those that are there, so one change of a name switches from the old checkpoint to the new.
func (w *writer) saveFolder(ctx context.Context, names *modelNames) (err error) {
	unlock, exclusive, err := commit.LockDir(ctx, w.dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	f := folder{FS: commit.FSOf(ctx), modelNames: names, dir: w.dir, exclusive: exclusive}
	f.known, _ = f.indexed()
	f.sweep() // what killed saves left may be taking the room that this one needs
	defer f.tidy()
	w.like = f.mostPrivate()

	names.nameImages(w.images)
	if len(w.images) == 1 {
		err = f.saveSingle(ctx, w)
	} else {
		err = f.saveShards(ctx, w)
	}
	if err != nil {
		return err
	}
	return f.SyncDir(f.dir)
}

// A folder is one that a save is working in.
type folder struct {
	commit.FS
	*modelNames
	dir       string
	exclusive bool     // no other save can be at work in it
	known     []string // the shards of the previous index, and of this save
	narrowed  bool     // this save has written an index for a single file
}

func (f *folder) saveSingle(ctx context.Context, w *writer) error {
	if !f.hasOtherWeights() {
		if err := w.write(ctx); err != nil {
			return err
		}
		return f.Remove(join(f.dir, f.index))
	}
	text, err := stformat.EncodeIndex(w.images)
	if err != nil {
		return err
	}
	// The index takes its room first, as a full disk must not stop the save after the switch.
	index, err := f.BeginLike(join(f.dir, f.index), w.like)
	if err != nil {
		return err
	}
	if _, err = index.File.Write(text); err == nil {
		err = w.write(ctx)
	}
	if err != nil {
		return errors.Join(err, index.Abort())
	}
	f.narrowed = true
	return index.Commit()
}

func (f *folder) saveShards(ctx context.Context, w *writer) error {
	images := w.images
	text, err := stformat.EncodeIndex(images)
	if err != nil {
		return err
	}
	for _, img := range images {
		f.known = append(f.known, img.Name)
	}
	if err := f.narrowToSingle(w.like); err != nil {
		return err
	}
	if err := w.write(ctx); err != nil {
		return err
	}
	// Where locks do not reach across machines, a save on another one may have swept them.
	for _, img := range images {
		if _, err := os.Stat(join(f.dir, img.Name)); err != nil {
			return err
		}
	}
	if ctx.Err() != nil {
		return track.Cancelled(ctx)
	}
	if err := f.WriteFileLike(join(f.dir, f.index), w.like, text); err != nil {
		return err
	}
	return f.Remove(join(f.dir, f.single))
}

// mostPrivate returns the file of the present checkpoint that gives the fewest rights, or "".
func (f *folder) mostPrivate() (name string) {
	fewest := bits.UintSize
	for _, base := range append([]string{f.single}, f.known...) {
		info, err := os.Stat(join(f.dir, base))
		if err != nil || !info.Mode().IsRegular() {
			continue
		}
		if rights := bits.OnesCount32(uint32(info.Mode().Perm() & 0o077)); rights < fewest {
			name, fewest = join(f.dir, base), rights
		}
	}
	return name
}

// hasOtherWeights reports whether any lie beside model.safetensors. vLLM would load them all together, unless an index
// narrows them down.
func (f *folder) hasOtherWeights() bool {
	listing, _ := os.ReadDir(f.dir) // the save itself meets the error
	return f.stem == vLLMStem && slices.ContainsFunc(listing, func(entry fs.DirEntry) bool {
		base := entry.Name()
		return strings.HasSuffix(base, fileSuffix) && base[0] != '.' && base != f.single
	})
}

// narrowToSingle gives a model.safetensors that is alone an index, so that new shards can appear beside it. It leaves an
// index that is there, and a file that is no model.
func (f *folder) narrowToSingle(like string) error {
	if _, err := os.Lstat(join(f.dir, f.index)); f.stem != vLLMStem || !errors.Is(err, fs.ErrNotExist) || f.hasOtherWeights() {
		return nil
	}
	old, err := stformat.ReadInfos(storage.FS{}, join(f.dir, f.single))
	if err != nil {
		return nil
	}
	img := image{Name: f.single}
	for _, e := range old {
		img.Slots, img.DataBytes = append(img.Slots, slot{Info: e}), img.DataBytes+e.Size()
	}
	text, err := stformat.EncodeIndex([]image{img})
	if err != nil {
		return err
	}
	f.narrowed = true
	return f.WriteFileLike(join(f.dir, f.index), like, text)
}

// tidy sweeps, and removes this save's index of a single file if that is now alone. One that stays does no harm.
func (f *folder) tidy() {
	f.sweep()
	if !f.narrowed || f.hasOtherWeights() {
		return
	}
	if live, _ := f.indexed(); !slices.Equal(live, []string{f.single}) {
		return
	}
	// The other weights must be gone from the disk before the index goes.
	if f.SyncDir(f.dir) == nil {
		_ = f.Remove(join(f.dir, f.index))
	}
}

// indexed returns the shards that the index lists, and false if there is one that cannot be read.
func (f *folder) indexed() ([]string, bool) {
	listed, err := stformat.IndexedShards(storage.FS{}, join(f.dir, f.index))
	if err != nil {
		return nil, errors.Is(err, fs.ErrNotExist)
	}
	return listed, true
}

// maySweep reports whether a file is a shard of ours that no other save can be waiting to list.
func (f *folder) maySweep(entry fs.DirEntry) bool {
	if !f.isOurShard(entry.Name()) {
		return false
	}
	if f.exclusive || slices.Contains(f.known, entry.Name()) {
		return true
	}
	info, err := entry.Info()
	return err == nil && commit.Abandoned(info)
}

// sweep deletes the shards and drafts of ours that no index lists. What it cannot delete is only waste,
// and the next save tries again.
func (f *folder) sweep() {
	f.RemoveAllDead(f.dir)
	live, ok := f.indexed()
	listing, err := os.ReadDir(f.dir)
	if !ok || err != nil {
		return
	}
	dead := slices.DeleteFunc(listing, func(entry fs.DirEntry) bool { return slices.Contains(live, entry.Name()) || !f.maySweep(entry) })
	// The index that no longer lists them must be on the disk before they go.
	if len(dead) > 0 && f.SyncDir(f.dir) == nil {
		for _, entry := range dead {
			_ = f.Remove(join(f.dir, entry.Name()))
		}
	}
}
