package torch

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/format/pickle"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A chunk is a box of a tensor of a distributed checkpoint. It is stored as an item of a rank's file, which is a whole
// archive of torch.save.
type chunk struct {
	entry, piece int
	off, size    int64
}

// A chunkKey is the name of a tensor, and the position of a chunk in it as text.
type chunkKey struct{ name, start string }

// A distributed gathers the metadata of a folder that PyTorch's FileSystemWriter wrote.
type distributed struct {
	*format.Model
	byName      map[string]int // among the entries; -1 for a value that is none
	unloadable  map[string]error
	known       map[chunkKey]tensor.Box
	chunks      map[string][]chunk // by file
	emptyChunks int
}

// maxChunks also bounds the empty ones, of which many tensors could share one list.
const maxChunks = 2_000_000

// readDistributed reads the folder dir, which has the files listed.
func readDistributed(in storage.FS, dir string, listed []string, m *format.Model) error {
	names := slices.DeleteFunc(slices.Clone(listed), func(name string) bool { return !strings.HasSuffix(name, metadataName) })
	if slices.Contains(names, metadataName) {
		names = []string{metadataName}
	} else if len(names) == 0 {
		return fmt.Errorf("the folder has the files of a distributed checkpoint, but no %s. PyTorch writes that hidden file last, "+
			"so the save has not finished, or a copy left it out: %w", metadataName, fs.ErrNotExist)
	}
	d := &distributed{Model: m, byName: map[string]int{}, unloadable: map[string]error{}, known: map[chunkKey]tensor.Box{}, chunks: map[string][]chunk{}}
	for _, name := range names {
		if err := d.readMetadata(in, in.Join(dir, name)); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	if err := format.CheckRoomForTables(len(d.known)); err != nil {
		return err
	}
	bases := slices.Sorted(maps.Keys(d.chunks))
	m.Files = make([]*storage.Object, len(bases))
	err := m.ReadHeaders(func(i int) (_ int, err error) {
		if m.Files[i], err = in.Open(in.Join(dir, bases[i])); err == nil {
			err = d.readChunks(i, d.chunks[bases[i]])
		}
		if err != nil {
			err = fmt.Errorf("file %q: %w", tensor.Clip(bases[i]), err)
		}
		return 0, err
	})
	for i := 0; i < len(m.Entries) && err == nil; i++ {
		if gap := m.Entries[i].CheckPieces(func(file int) string { return bases[file] }); gap != nil {
			return inTensor(m.Entries[i].Name, format.Malformed("%w", gap))
		}
		err = in.Err()
	}
	sortByPlace(m.Entries)
	refuseIfWanted(m, d.unloadable)
	return err
}

func (d *distributed) readMetadata(in storage.FS, name string) error {
	file, err := in.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	root, err := metadataLimits.readPickle(file.Size(), func(p []byte) error {
		if err := file.ReadExactly(p, 0); err != nil || len(p) == 0 || p[0] == 0x80 { // as every pickle starts
			return err
		}
		return format.Diagnose(p, Format)
	})
	if err != nil {
		return err
	}
	values, ok := pickle.Items(pickle.Attribute(root, "state_dict_metadata"), pickle.Dict)
	stored, alsoOK := pickle.Items(pickle.Attribute(root, "storage_data"), pickle.Dict)
	if !ok || !alsoOK {
		return format.Malformed("it holds a %s, and not the metadata that PyTorch's FileSystemWriter writes", root.Type())
	}
	if len(values)/2 > maxNames || len(stored)/2 > maxChunks {
		return format.Malformed("it has more than the limit of %d named values, or of %d chunks", maxNames, maxChunks)
	}
	items := make(map[chunkKey]pickle.Value, len(stored)/2)
	for pair := range slices.Chunk(stored, 2) {
		name, _ := pickle.Attribute(pair[0], "fqn").(pickle.String)
		if start, ok := counts(pickle.Attribute(pair[0], "offset")); ok && len(name) <= maxNameBytes {
			items[chunkKey{string(name), fmt.Sprint(start)}] = pair[1]
		}
	}
	for pair := range slices.Chunk(values, 2) {
		name := keyText(pair[0], true)
		if err := cmp.Or(in.Err(), checkName(name)); err != nil {
			return err
		}
		if err := d.addValue(name, pair[1], items); isUnloadable(err) {
			d.unloadable[name] = err
		} else if err != nil {
			return inTensor(name, err)
		}
	}
	return nil
}

// addValue takes a value's chunks out of items.
func (d *distributed) addValue(name string, described pickle.Value, items map[chunkKey]pickle.Value) error {
	i, known := d.byName[name]
	if strings.HasSuffix(described.Type(), ".BytesStorageMetadata") && (!known || i < 0) {
		if !known {
			d.byName[name], d.NonTensors = -1, append(d.NonTensors, format.NonTensor{Name: name, Type: "pickled value"})
		}
		return nil
	}
	shape, ok := counts(pickle.Attribute(described, "size"))
	chunks, alsoOK := pickle.Items(pickle.Attribute(described, "chunks"), pickle.List)
	if !ok || !alsoOK {
		return format.Malformed("the metadata gives it no shape and chunks")
	}
	dtype, err := dtypeOf(dtypeAmong(pickle.Attribute(described, "properties")))
	if err != nil {
		return err
	}
	info := tensor.Info{Name: name, DType: dtype, Shape: inElements(dtype, shape, 1)}
	if _, err := tensor.ByteSize(dtype, info.Shape); err != nil {
		return format.Malformed("%w", err)
	}
	switch {
	case !known:
		i, d.byName[name], d.Entries = len(d.Entries), len(d.Entries), append(d.Entries, tensor.Entry{Info: info})
	case i < 0 || d.Entries[i].DType != dtype || !slices.Equal(d.Entries[i].Shape, info.Shape):
		return format.Malformed("the ranks disagree on its type or shape, as when their files come from different saves")
	}
	for _, c := range chunks {
		if err := d.addChunk(i, c, items); err != nil {
			return err
		}
	}
	return nil
}

// dtypeAmong takes a TensorProperties, whose state is a tuple in newer versions.
func dtypeAmong(properties pickle.Value) pickle.Value {
	if o, ok := properties.(*pickle.Object); ok {
		if state, _ := pickle.Items(o.State, pickle.Tuple); len(state) > 0 {
			return state[0]
		}
	}
	return pickle.Attribute(properties, "dtype")
}

func (d *distributed) addChunk(entry int, described pickle.Value, items map[chunkKey]pickle.Value) error {
	e := &d.Entries[entry]
	start, ok := counts(pickle.Attribute(described, "offsets"))
	shape, alsoOK := counts(pickle.Attribute(described, "sizes"))
	box := tensor.Box{Start: inElements(e.DType, start, 0), Shape: inElements(e.DType, shape, 1)}
	if ok && alsoOK && slices.Contains(shape, 0) { // of a rank that had none of it
		if d.emptyChunks++; d.emptyChunks > maxChunks {
			return format.Malformed("with it there are more than the limit of %d empty chunks", maxChunks)
		}
		return nil
	}
	if !ok || !alsoOK || !box.Within(e.Shape) {
		return format.Malformed("its chunk %v is not within its shape %v", box, e.Shape)
	}
	key := chunkKey{e.Name, fmt.Sprint(start)}
	item := items[key]
	delete(items, key)
	file, _ := pickle.Attribute(item, "relative_path").(pickle.String)
	off, ok := pickle.Attribute(item, "offset").(pickle.Int)
	size, alsoOK := pickle.Attribute(item, "length").(pickle.Int)
	transforms, _ := pickle.Items(pickle.Attribute(item, "transform_descriptors"), pickle.List)
	switch {
	case !ok || !alsoOK || off < 0 || size < 0:
		return format.Malformed("the metadata does not say where its chunk %v is stored", box)
	case len(transforms) > 0:
		return format.Malformed("it is compressed or encoded, with %q. Save the checkpoint again without _extensions", tensor.Clip(keyText(transforms[0], false)))
	case len(file) > maxNameBytes || !filepath.IsLocal(string(file)) || slices.Contains(strings.Split(filepath.ToSlash(string(file)), "/"), ".."):
		return format.Malformed("it is said to be in %q, which is not a name within the folder", tensor.Clip(string(file)))
	}
	// Without collectives, every rank stores its own copy of what is replicated.
	if first, repeated := d.known[key]; repeated && slices.Equal(first.Shape, box.Shape) {
		return nil
	}
	d.known[key] = box
	d.chunks[string(file)] = append(d.chunks[string(file)], chunk{entry, len(e.Pieces), int64(off), int64(size)})
	e.Pieces = append(e.Pieces, tensor.Piece{Box: box})
	return nil
}

// readChunks completes the pieces that lie in one file.
func (d *distributed) readChunks(file int, chunks []chunk) error {
	slices.SortFunc(chunks, func(a, b chunk) int { return cmp.Compare(a.off, b.off) })
	var end int64
	for _, c := range chunks {
		if size := d.Files[file].Size(); c.size > size-c.off {
			return format.Truncated(size, max(c.off+c.size, size+1))
		}
		if c.off < end {
			return format.Malformed("the metadata puts two chunks at its offset %d", c.off)
		}
		end = c.off + c.size
	}
	return inParallel(len(chunks), func(i int) error {
		if err := d.readChunk(file, chunks[i]); err != nil {
			return inTensor(d.Entries[chunks[i].entry].Name, fmt.Errorf("its chunk at offset %d: %w", chunks[i].off, err))
		}
		return nil
	})
}

func (d *distributed) readChunk(file int, c chunk) error {
	a, err := openArchive(d.Files[file], c.off, c.size, chunkLimits)
	if err != nil {
		return err
	}
	saved, err := a.value()
	if err != nil {
		return err
	}
	if !isTensor(saved) {
		return format.Malformed("it holds a %s, and no tensor", saved.Type())
	}
	v, err := a.viewOf(saved.(*pickle.Object))
	if isUnloadable(err) {
		return format.Malformed("%w", err)
	} else if err != nil {
		return err
	}
	e := &d.Entries[c.entry]
	piece := &e.Pieces[c.piece]
	if v.DType != e.DType || !slices.Equal(v.Shape, piece.Shape) {
		return format.Malformed("it is %s %v, and the metadata says %s %v, as when they come from different saves", v.DType, v.Shape, e.DType, piece.Shape)
	}
	s, err := a.storageAt(v.storage)
	v.piece.Box = piece.Box
	*piece = v.storedAt(file, &s)
	return err
}
