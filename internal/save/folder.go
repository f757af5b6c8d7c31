package save

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

// Shards have names of their own for each save, so that no save writes over a file that an index lists.
const shardFormat = "%s-%05d-of-%05d.penstock-%s" + safetensors.FileSuffix

var shardEnd = regexp.MustCompile(`^-\d{5,}-of-\d{5,}\.penstock-[0-9a-f]{16}\.safetensors$`)

// defaultStem begins the name of the only index that vLLM looks for.
const defaultStem = "model"

// modelNames are the names of one model's files in a folder.
type modelNames struct{ stem, single, index string }

func newModelNames(name, variant string) (*modelNames, error) {
	both := name + variant
	if name[0] == '.' || len(both) > 128 || !utf8.ValidString(both) || strings.ContainsAny(both, "/\\\x00") || strings.Contains(variant, ".") {
		return nil, fmt.Errorf("the Name %q and the Variant %q do not make the name of a file", tensor.Clip(name), tensor.Clip(variant))
	}
	if strings.HasSuffix(name, safetensors.FileSuffix) {
		return nil, fmt.Errorf("the Name %q is to be given without %s", name, safetensors.FileSuffix)
	}
	files := safetensors.StandardNames(name, variant)
	return &modelNames{stem: strings.TrimSuffix(files[0], safetensors.FileSuffix), single: files[0], index: files[1]}, nil
}

func (n *modelNames) isOurShard(base string) bool {
	end, ok := strings.CutPrefix(base, n.stem)
	return ok && shardEnd.MatchString(end)
}

// A folder is a model's folder, which a save has locked.
type folder struct {
	storage.Store
	*modelNames
	lock     storage.Lock
	opts     storage.WriteOptions
	narrowed bool // this save has written an index for a single file
}

// saveFolder replaces the folder's model. Readers take the single file if there is one, and else the index. So the change
// of one name switches from the old model to the new.
func (m *Model) saveFolder(ctx context.Context, src *Source, store storage.Store) (err error) {
	f := folder{Store: store, modelNames: m.names}
	if f.lock, err = storage.WaitForLock(ctx, store, ".penstock-save", storage.DefaultRenewal); err != nil {
		return err
	}
	defer f.lock.Unlock()
	f.sweep(ctx) // what killed saves left may be taking the room that this one needs
	defer func() {
		ctx, stop := storage.ForCleanup(ctx)
		defer stop()
		f.tidy(ctx)
	}()
	old, _ := f.indexed(ctx)
	f.opts = storage.WriteOptions{Supersedes: append([]string{f.single}, old...), Tidy: true}
	// If the single file is only one shard of the old model, replacing it would mix the two models until the index is replaced.
	if len(m.files) == 1 && (len(old) < 2 || !slices.Contains(old, f.single)) {
		m.files[0].Name = f.single
		err = f.saveSingle(ctx, src, m.files)
	} else {
		err = f.saveShards(ctx, src, m.files)
	}
	if err != nil {
		return err
	}
	return f.Sync(ctx, ".")
}

func (f *folder) saveSingle(ctx context.Context, src *Source, files []safetensors.File) error {
	if !f.hasOtherWeights(ctx) {
		if err := src.Write(ctx, f, ".", files, f.opts); err != nil {
			return err
		}
		return f.Delete(ctx, f.index)
	}
	text, err := safetensors.EncodeIndex(files)
	if err != nil {
		return err
	}
	// The index takes its room first, as a full disk must not stop the save after the switch.
	index, err := f.Create(ctx, f.index, int64(len(text)), f.opts)
	if err != nil {
		return err
	}
	if _, err = index.WriteAt(text, 0); err == nil {
		err = src.Write(ctx, f, ".", files, f.opts)
	}
	if err != nil {
		return errors.Join(err, index.Abort())
	}
	f.narrowed = true
	return index.Publish()
}

func (f *folder) saveShards(ctx context.Context, src *Source, files []safetensors.File) error {
	id := storage.NewID()
	for i := range files {
		files[i].Name = fmt.Sprintf(shardFormat, f.stem, i+1, len(files), id)
	}
	text, err := safetensors.EncodeIndex(files)
	if err != nil {
		return err
	}
	if err := f.narrowToSingle(ctx); err != nil {
		return err
	}
	if err := src.Write(ctx, f, ".", files, f.opts); err != nil {
		return err
	}
	// A save that took the lock from this one would have deleted these shards.
	if err := f.lock.Check(ctx); err != nil {
		return err
	}
	if err := f.Put(ctx, f.index, text, f.opts); err != nil {
		return err
	}
	return f.Delete(ctx, f.single)
}

// hasOtherWeights reports whether any lie beside model.safetensors. vLLM would load them all together, unless an index
// narrows them down.
func (f *folder) hasOtherWeights(ctx context.Context) bool {
	if f.stem != defaultStem {
		return false
	}
	listing, err := f.List(ctx, ".")
	return err != nil || slices.ContainsFunc(listing, func(item storage.Item) bool {
		return strings.HasSuffix(item.Name, safetensors.FileSuffix) && item.Name[0] != '.' && item.Name != f.single
	})
}

// narrowToSingle gives a model.safetensors that is alone an index, so that new shards can appear beside it. It leaves an
// index that is there, and a file that is no model.
func (f *folder) narrowToSingle(ctx context.Context) error {
	if shards, readable := f.indexed(ctx); f.stem != defaultStem || !readable || shards != nil || f.hasOtherWeights(ctx) {
		return nil
	}
	in, root := f.Files(ctx)
	old, err := safetensors.ReadInfos(in, in.Join(root, f.single))
	if err != nil {
		return nil
	}
	files := safetensors.LayOut(old, 0)
	files[0].Name = f.single
	text, err := safetensors.EncodeIndex(files)
	if err != nil {
		return err
	}
	f.narrowed = true
	return f.Put(ctx, f.index, text, f.opts)
}

// tidy sweeps, and removes this save's index of a single file if that is now alone. One that stays does no harm.
func (f *folder) tidy(ctx context.Context) {
	f.sweep(ctx)
	if !f.narrowed || f.hasOtherWeights(ctx) {
		return
	}
	// The other weights must be gone from the disk before the index goes.
	if live, _ := f.indexed(ctx); slices.Equal(live, []string{f.single}) && f.Sync(ctx, ".") == nil {
		_ = f.Delete(ctx, f.index)
	}
}

// indexed returns the shards that the index lists, and false if there is an index that cannot be read.
func (f *folder) indexed(ctx context.Context) (shards []string, readable bool) {
	text, err := f.Get(ctx, f.index)
	if err == nil {
		shards, err = safetensors.IndexedShards(text)
	}
	return shards, err == nil || errors.Is(err, fs.ErrNotExist)
}

// sweep deletes the shards of earlier saves that the index does not list, and their drafts. What it cannot delete is only
// waste, and the next save tries again.
func (f *folder) sweep(ctx context.Context) {
	listing, err := f.List(ctx, ".")
	live, readable := f.indexed(ctx)
	var dead []string
	for _, item := range listing {
		if f.isOurShard(item.DraftOf) || f.isOurShard(item.Name) && !slices.Contains(live, item.Name) {
			dead = append(dead, item.Name)
		}
	}
	// The index that no longer lists them must be on the disk before they go.
	if err == nil && readable && len(dead) > 0 && f.lock.Check(ctx) == nil && f.Sync(ctx, ".") == nil {
		_ = f.Delete(ctx, dead...)
	}
}
