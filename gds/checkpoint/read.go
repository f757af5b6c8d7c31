package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"

	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/format/gguf"
	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
)

// A Checkpoint is one save, as [Latest] or [Read] has found it. It holds no file open.
type Checkpoint struct {
	Path     string
	Step     int64          // -1 if it was not saved as a step
	SaveID   string         // tells this save from every other; empty for what PyTorch saved
	Tensors  []weights.Info // whole
	Metadata map[string]string
	// State has an element for each rank that saved. It is nil for what PyTorch saved.
	State []State
	// Skipped says what is wrong with each newer step that [Latest] passed over.
	Skipped []error

	// open returns the checkpoint's folder, and a function to call when done with it.
	open      func(ctx context.Context) (in storage.FS, dir string, done func(), err error)
	byAddress bool
	// One of these identifies the save: the manifest, or else the files, which are closed.
	manifest *safetensors.Manifest
	files    []*storage.Object

	// These are set by Latest.
	site     *site
	step     step
	statesOf func(rank int) bool
}

// Read checks the checkpoint at a path or a URL, without reading tensor data. It also takes one that PyTorch saved, and any
// model that safetensors.Load takes. The error matches [fs.ErrNotExist] only if there is nothing at that address.
func Read(ctx context.Context, path string) (*Checkpoint, error) {
	c := &Checkpoint{Path: path, byAddress: true}
	c.open = func(ctx context.Context) (storage.FS, string, func(), error) {
		in, err := storage.In(ctx, nil)
		if err != nil || storage.SchemeOf(path) == "" {
			return in, path, func() {}, err
		}
		remote, name, err := storage.Resolve(ctx, path)
		if err != nil {
			return in, "", nil, err
		}
		in, err = storage.In(ctx, remote)
		return in, name, func() { _ = remote.Close() }, err // it was only read
	}
	return c.readAlone(ctx)
}

// ReadFS is [Read] for a checkpoint in fsys, as [weights.LoadOptions.FS] takes it.
func ReadFS(ctx context.Context, fsys fs.FS, name string) (*Checkpoint, error) {
	c := &Checkpoint{Path: name}
	c.open = func(ctx context.Context) (storage.FS, string, func(), error) {
		in, err := storage.In(ctx, storage.Required(fsys))
		return in, name, func() {}, err
	}
	return c.readAlone(ctx)
}

func (c *Checkpoint) readAlone(ctx context.Context) (*Checkpoint, error) {
	if err := c.read(ctx, allRanks, false); err != nil {
		return nil, fmt.Errorf("checkpoint: read %s: %w", storage.Shown(c.Path), err)
	}
	if c.Step = -1; c.manifest != nil {
		if s, ok := parseStep(c.manifest.Name); ok {
			c.Step = s.number
		}
	}
	return c, nil
}

// read fills in c. A run's step must have a manifest, as nothing else tells whether its save was finished.
func (c *Checkpoint) read(ctx context.Context, statesOf func(int) bool, needManifest bool) error {
	for {
		c.manifest = nil
		err := c.readOnce(ctx, statesOf, needManifest)
		if err == nil || c.manifest == nil {
			return err
		}
		// What looks like damage may be the work of a save that has just replaced this one.
		if !c.wasReplaced(ctx) {
			return withoutNotExist(err)
		}
	}
}

func (c *Checkpoint) readOnce(ctx context.Context, statesOf func(int) bool, needManifest bool) error {
	in, dir, done, err := c.open(ctx)
	if err != nil {
		return withoutNotExist(err)
	}
	defer done()
	if c.manifest, err = readManifest(in, dir); err == nil {
		return c.readSaved(in, dir, c.manifest, statesOf)
	}
	if !needManifest {
		if info, statErr := in.Stat(dir); errors.Is(err, safetensors.ErrNoManifest) || statErr == nil && !info.IsDir() {
			return c.readModel(in, dir)
		}
	}
	return err
}

func readManifest(in storage.FS, dir string) (*safetensors.Manifest, error) {
	m, err := safetensors.ReadManifest(in, dir)
	if errors.Is(err, safetensors.ErrNoManifest) && in.Local() {
		storage.Revalidate(dir)
		return safetensors.ReadManifest(in, dir)
	}
	return m, err
}

// wasReplaced reports whether the folder is known to have another manifest now, or none.
func (c *Checkpoint) wasReplaced(ctx context.Context) bool {
	in, dir, done, err := c.open(ctx) // anew, as a server's file system keeps to the versions that it has seen
	if err != nil {
		return false
	}
	defer done()
	now, err := readManifest(in, dir)
	return errors.Is(err, safetensors.ErrNoManifest) || err == nil && now.SaveID != c.manifest.SaveID
}

// maxCheckedShards bounds what finding a checkpoint costs a rank. Of a larger one only the names are checked, and a damaged
// header shows when a load opens that shard.
const maxCheckedShards = 16

func (c *Checkpoint) readSaved(in storage.FS, dir string, m *safetensors.Manifest, statesOf func(int) bool) error {
	listing, err := in.ReadDir(dir)
	if err == nil {
		names := make([]string, len(listing))
		for i, entry := range listing {
			names[i] = entry.Name()
		}
		slices.Sort(names)
		err = m.CheckListing(names)
	} else if errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrPermission) {
		err = nil // a server may give files without listing them
	}
	if err != nil {
		return err
	}
	c.SaveID, c.Metadata, c.Tensors, c.State = string(m.UniqueTag())+"-"+m.Name, m.Metadata, nil, nil
	for _, t := range m.Tensors {
		c.Tensors = append(c.Tensors, weights.Info{Name: t.Name, DType: t.DType, Shape: slices.Clone(t.Shape)})
	}
	if m.Version == 1 || len(m.Shards()) <= maxCheckedShards {
		model, err := m.OpenShards(in, dir, nil)
		if err != nil {
			return err
		}
		if model.Close(); m.Version == 1 { // whose manifest lists no tensors
			c.describe(model)
		}
	}
	states, err := m.ReadStates(in, dir, statesOf)
	for _, state := range states {
		c.State = append(c.State, state)
	}
	return err
}

// readModel reads what has no manifest.
func (c *Checkpoint) readModel(in storage.FS, name string) error {
	model, err := openModel(in, name)
	if err != nil {
		if _, statErr := in.Lstat(name); !errors.Is(statErr, fs.ErrNotExist) {
			err = withoutNotExist(err)
		}
		return err
	}
	model.Close()
	c.files = model.Files
	c.describe(model)
	return nil
}

func openModel(in storage.FS, name string) (*format.Model, error) {
	finder := format.Finder{In: in, Formats: []format.Format{safetensors.Format}, Known: []format.Format{safetensors.Format, gguf.Format}}
	model, _, err := finder.Open(name, func(format.Found) {})
	if err == nil && model.Incomplete != nil {
		if err = model.Incomplete(in, nil); err != nil {
			model.Close()
		}
	}
	return model, err
}

func (c *Checkpoint) describe(model *format.Model) {
	c.Metadata = model.Metadata
	for _, e := range model.Entries {
		c.Tensors = append(c.Tensors, e.Info)
	}
}
