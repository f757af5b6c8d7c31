package safetensors

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"

	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/weights"
)

// Shards have names of their own for each save, so that no save writes over a file that an index lists.
const shardFormat = "model-%05d-of-%05d.penstock-%x" + fileSuffix

var ourShard = regexp.MustCompile(`^model-\d{5,}-of-\d{5,}\.penstock-[0-9a-f]{16}\.safetensors$`)

// saveFolder makes the images the folder's checkpoint. Readers take model.safetensors if it is there
// and the index otherwise, so one change of a name switches from the old checkpoint to the new.
func (w *writer) saveFolder(ctx context.Context, dir string) (err error) {
	disk := commit.FSOf(ctx)
	if err := disk.MakeDir(dir); err != nil {
		return err
	}
	unlock, exclusive, err := commit.LockDir(ctx, dir)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, unlock()) }()
	f := folder{FS: disk, dir: dir, exclusive: exclusive}
	f.known, _ = f.indexed()
	f.sweep() // what killed saves left may be taking the room that this one needs
	defer f.sweep()

	superseded := indexName
	if len(w.images) == 1 {
		err = w.write(ctx, 0, join(dir, singleName))
	} else {
		superseded, err = singleName, w.writeShards(ctx, &f)
	}
	if err == nil {
		err = f.Remove(join(dir, superseded))
	}
	if err == nil {
		err = f.SyncDir(dir)
	}
	return err
}

func (w *writer) writeShards(ctx context.Context, f *folder) error {
	var index struct {
		Metadata struct {
			TotalSize int64 `json:"total_size"`
		} `json:"metadata"`
		WeightMap weightMap `json:"weight_map"`
	}
	index.WeightMap = weightMap{}
	var id [8]byte
	_, _ = rand.Read(id[:]) // it cannot fail
	for i, img := range w.images {
		base := fmt.Sprintf(shardFormat, i+1, len(w.images), id)
		f.known = append(f.known, base)
		if err := w.write(ctx, i, join(f.dir, base)); err != nil {
			return err
		}
		for _, t := range img.tensors {
			index.WeightMap[t.Name] = base
		}
		index.Metadata.TotalSize += img.size - int64(len(img.header))
	}
	// Where locks do not reach across machines, a save on another one may have swept them.
	for _, base := range index.WeightMap.shards() {
		if _, err := os.Stat(join(f.dir, base)); err != nil {
			return err
		}
	}
	text, err := json.MarshalIndent(index, "", "  ")
	if err != nil {
		return err
	}
	if ctx.Err() != nil {
		return track.Cancelled(ctx)
	}
	return f.WriteFile(join(f.dir, indexName), append(text, '\n'))
}

// A folder is one that a save is working in.
type folder struct {
	commit.FS
	dir       string
	exclusive bool     // no other save can be at work in it
	known     []string // the shards of the previous index, and of this save
}

// indexed returns the shards that the index lists, and false if there is one that cannot be read.
func (f *folder) indexed() ([]string, bool) {
	listed, err := loadIndex(weights.FS{}, join(f.dir, indexName))
	if err != nil {
		return nil, errors.Is(err, fs.ErrNotExist)
	}
	return listed.shards(), true
}

// sweep deletes the shards and drafts of ours that no index lists. What it cannot delete is only waste,
// and the next save tries again.
func (f *folder) sweep() {
	live, ok := f.indexed()
	listing, err := os.ReadDir(f.dir)
	if !ok || err != nil {
		return
	}
	var dead []string
	for _, entry := range listing {
		switch base := entry.Name(); {
		case commit.IsDraft(base):
			commit.RemoveDead(join(f.dir, base))
		case ourShard.MatchString(base) && !slices.Contains(live, base) && (f.exclusive || slices.Contains(f.known, base)):
			dead = append(dead, base)
		}
	}
	// The index that no longer lists them must be on the disk before they go.
	if len(dead) > 0 && f.SyncDir(f.dir) == nil {
		for _, base := range dead {
			_ = f.Remove(join(f.dir, base))
		}
	}
}
