package safetensors

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

// Manifest implements [format.Manifested].
func (safetensors) Manifest() string { return ManifestName }

// readCheckpoint reads a folder of PyTorch's distributed checkpoint, whose shards are listed. Only one of ours has a
// manifest, and then that says which files count.
func (r *reader) readCheckpoint(dir string, listed []string) error {
	m, err := ReadManifest(r.in, dir)
	if listed = slices.DeleteFunc(listed, func(base string) bool { return !isShard(base) }); errors.Is(err, ErrNoManifest) && len(listed) > 0 {
		places, err := r.readShards(dir, listed, func(_ int, h *header) error {
			if _, marked := h.metadata[markKey]; marked {
				return format.Malformed("%w", ErrNoManifest)
			}
			return nil
		})
		if err != nil {
			return err
		}
		return r.join(places, nil)
	}
	// A save can replace the checkpoint, and delete its shards, between two of our opens.
	const tries = 4
	for try := 1; err == nil; try++ {
		problem := r.readSaved(dir, m, m.Shards(), nil)
		if problem == nil {
			_, problem = m.ReadStates(r.in, dir, func(int) bool { return true })
		}
		if problem == nil {
			return nil
		}
		was := m.SaveID
		if m, err = ReadManifest(r.in, dir); err != nil || m.SaveID == was || try == tries {
			return problem
		}
		r.Close()
		r.Entries = nil
	}
	return err
}

// OpenShards reads the headers of the shards that have a part of the wanted boxes, which are by the name of their tensor. The
// model has only those tensors, and of each only the pieces in these shards. For nil it is the whole checkpoint.
func (m *Manifest) OpenShards(in storage.FS, dir string, wanted map[string][]tensor.Box) (*format.Model, error) {
	r := &reader{Model: &format.Model{Checksums: true}, in: in}
	shards := m.Shards()
	if m.Version == 1 {
		wanted = nil
	} else if wanted != nil {
		shards = m.shardsWith(wanted)
	}
	err := r.readSaved(dir, m, shards, wanted)
	if err == nil && wanted == nil {
		err = r.mergeMetadata()
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r.Model, nil
}

// OpenShardAlone reads the header of one shard. The model has its pieces as tensors.
func (m *Manifest) OpenShardAlone(in storage.FS, dir string, shard Shard) (*format.Model, error) {
	r := &reader{Model: &format.Model{Checksums: true}, in: in}
	if _, err := r.readMarked(dir, m, []Shard{shard}); err != nil {
		r.Close()
		return nil, err
	}
	r.Entries = r.headers[0].appendEntries(nil, r.headers[0].tensors, 0)
	return r.Model, nil
}

func (r *reader) readSaved(dir string, m *Manifest, shards []Shard, wanted map[string][]tensor.Box) error {
	r.SaveID = m.Mark(0)
	places, err := r.readMarked(dir, m, shards)
	if err != nil {
		return err
	}
	for _, t := range m.Tensors {
		if wanted[t.Name] != nil {
			r.Entries = append(r.Entries, tensor.Entry{Info: tensor.Info{Name: t.Name, DType: t.DType, Shape: t.Shape}})
		}
	}
	return r.join(places, wanted)
}

// readMarked keeps the shards of another save from passing for those of m.
func (r *reader) readMarked(dir string, m *Manifest, shards []Shard) ([]map[string]Place, error) {
	bases := make([]string, len(shards))
	for i, s := range shards {
		bases[i] = m.Tag.ShardName(s)
	}
	return r.readShards(dir, bases, func(i int, h *header) error {
		switch {
		case h.metadata[markKey] != m.Mark(shards[i].Rank):
			return format.Malformed("it is of another save or rank than the manifest, %s, says", ManifestName)
		case h.sums.Blocks == nil:
			return format.Malformed("it has lost its checksums, so another program has written it again")
		}
		return nil
	})
}

// readShards reads the headers, and returns for each where its pieces lie.
func (r *reader) readShards(dir string, bases []string, check func(i int, h *header) error) ([]map[string]Place, error) {
	places := make([]map[string]Place, len(bases))
	r.expect(len(bases))
	return places, r.ReadHeaders(func(i int) (int, error) {
		h := &r.headers[i]
		err := explainPickle(r.readShard(i, r.in.Join(dir, bases[i])), r.Files, i)
		if err == nil {
			err = check(i, h)
		}
		if err == nil {
			places[i], err = h.takePlaces()
		}
		if errors.Is(err, fs.ErrNotExist) {
			return 0, errMissing(bases[i])
		} else if err != nil {
			return 0, fmt.Errorf("shard %q: %w", bases[i], err)
		}
		return len(h.tensors), nil
	})
}

// errMissing does not match fs.ErrNotExist, which would say that there is no checkpoint.
func errMissing(base string) error {
	return format.Malformed("the checkpoint is incomplete: %s is missing", base)
}
