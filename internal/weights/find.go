package weights

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/record"
)

// A Query is the model that a user has asked for.
type Query struct {
	Path    string // of a file or a folder
	Format  Format // "" for either
	Variant string
}

// Found is what stands for the model.
type Found struct {
	Name   string // of a file or an index; for Pieces, of their folder
	Format Format // going by the name; "" if the query named the file
	// Pieces are the names, within the folder, of the files of a checkpoint that many ranks saved.
	Pieces []string
}

// maxDescent reaches a variant's folder within a snapshot, and ends a loop of links.
const maxDescent = 2

// Find applies the rules for folders, which docs/safetensors.md and docs/gguf.md list.
func (f FS) Find(q Query) (Found, error) {
	if info, err := f.Stat(q.Path); err == nil && info.IsDir() {
		return f.findIn(q, maxDescent)
	}
	_, base := f.Split(q.Path)
	if m, _ := parseMember(base); q.Variant != "" && !m.isVariant(q.Variant) {
		return Found{}, fmt.Errorf("the variant %q is asked for, and this is neither a folder nor a file of that variant: %w", q.Variant, fs.ErrInvalid)
	}
	return Found{Name: q.Path}, nil // opening it reports any error
}

func (f FS) findIn(q Query, descent int) (Found, error) {
	if q.Format != GGUF {
		// These come first, and cost no listing. A save switches between the two.
		if name := f.firstOf(q.Path, StandardNames("model", q.Variant)); name != "" {
			return Found{Name: name, Format: Safetensors}, nil
		}
	}
	if revision := f.mainRevision(q.Path); descent > 0 && revision != "" {
		return f.findBelow(q, "snapshots/"+revision, descent)
	}
	l, err := f.list(q)
	if err != nil {
		return Found{}, err
	}
	if parts := f.pipelineParts(q.Path, l); len(parts) > 0 && q.Format != GGUF {
		return Found{}, fmt.Errorf("the folder is a diffusers pipeline, which is several models. Name one of its parts: %s: %w", quoteSome(parts), fs.ErrInvalid)
	}
	if pieces := l.pieces(); len(pieces) > 0 && q.Format != GGUF && q.Variant == "" {
		return Found{Name: q.Path, Format: Safetensors, Pieces: pieces}, nil
	}
	models := l.models(q.Format, q.Variant)
	matches := func(m member) bool { return m.isVariant(q.Variant) }
	switch {
	case descent > 0 && q.Variant != "" && !slices.ContainsFunc(models, matches) && l.folderFor(q.Variant) != "":
		return f.findBelow(q, l.folderFor(q.Variant), descent)
	case len(models) > 0:
		m, err := pickModel(models, q.Variant)
		return Found{Name: f.Join(q.Path, m.file), Format: m.format}, err
	case descent > 0 && l.has("snapshots"):
		return f.findInOnlySnapshot(q, descent)
	}
	return Found{}, l.noModel(q.Format)
}

func (f FS) findBelow(q Query, folder string, descent int) (Found, error) {
	q.Path = f.Join(q.Path, folder)
	found, err := f.findIn(q, descent-1)
	if err != nil {
		return Found{}, fmt.Errorf("in %q: %w", Clip(folder), err)
	}
	return found, nil
}

// StandardNames returns the file and the index of a model, as transformers and diffusers name them.
func StandardNames(stem, variant string) []string {
	if variant == "" {
		return []string{stem + ".safetensors", stem + ".safetensors.index.json"}
	}
	return []string{stem + "." + variant + ".safetensors", stem + ".safetensors.index." + variant + ".json"}
}

// firstOf returns the first of names that exists in dir, or "". One that is denied comes last, since a store that may
// not be listed denies what it does not have.
func (f FS) firstOf(dir string, names []string) (denied string) {
	for _, name := range names {
		name = f.Join(dir, name)
		switch _, err := f.Lstat(name); {
		case errors.Is(err, fs.ErrPermission):
			denied = cmp.Or(denied, name)
		case !errors.Is(err, fs.ErrNotExist):
			return name
		}
	}
	return denied
}

// exists leaves a broken link, or a lack of permission, for the opening to report.
func (f FS) exists(dir, name string) bool {
	_, err := f.Lstat(f.Join(dir, name))
	return !errors.Is(err, fs.ErrNotExist)
}

// list tries the libraries' names where there are no listings.
func (f FS) list(q Query) (l listing, err error) {
	entries, err := f.ReadDir(q.Path)
	if !errors.Is(err, errors.ErrUnsupported) {
		return newListing(entries), err
	}
	if f.exists(q.Path, pipelineFile) {
		l.addFile(pipelineFile)
	}
	for _, stem := range libraryStems[1:] {
		for _, name := range StandardNames(stem, q.Variant) {
			if q.Format != GGUF && f.exists(q.Path, name) {
				l.addFile(name)
			}
		}
	}
	// The first record says how many shards there are. PyTorch writes none.
	if len(l.files) == 0 && q.Format != GGUF && f.exists(q.Path, record.Name(0)) {
		l.addFile(record.ShardName(0))
	}
	if len(l.files) == 0 {
		return l, fmt.Errorf("the folder has no model of a usual name, and cannot be listed. Name the file: %w: %w", err, fs.ErrNotExist)
	}
	l.partial = true
	return l, nil
}

// mainRevision returns the snapshot that a repository in the Hugging Face cache stands for, or "".
func (f FS) mainRevision(dir string) string {
	ref, err := f.ReadFile(f.Join(dir, "refs/main"), 4<<10)
	revision := strings.TrimSpace(string(ref))
	if err != nil || !filepath.IsLocal(revision) || revision != filepath.Base(revision) {
		return ""
	}
	return revision
}

// findInOnlySnapshot is for a cache that was filled by commit or by tag, and so has no refs/main.
func (f FS) findInOnlySnapshot(q Query, descent int) (Found, error) {
	entries, err := f.ReadDir(f.Join(q.Path, "snapshots"))
	if err != nil {
		return Found{}, err
	}
	var snapshots []string
	for _, e := range entries {
		if !e.Type().IsRegular() && !strings.HasPrefix(e.Name(), ".") {
			snapshots = append(snapshots, "snapshots/"+e.Name())
		}
	}
	switch len(snapshots) {
	case 0:
		return Found{}, fmt.Errorf("the folder has no model, and no snapshot of one: %w", fs.ErrNotExist)
	case 1:
		return f.findBelow(q, snapshots[0], descent)
	}
	return Found{}, fmt.Errorf("the cache has several snapshots, and no refs/main to choose by. Name one: %s: %w", quoteSome(snapshots), fs.ErrInvalid)
}

const pipelineFile = "model_index.json"

// pipelineParts returns the parts of a diffusers pipeline that are in the folder. The safetensors files at the
// top of a pipeline are extras, such as a LoRA.
func (f FS) pipelineParts(dir string, l listing) (parts []string) {
	if !l.has(pipelineFile) {
		return nil
	}
	var named map[string]json.RawMessage
	text, err := f.ReadFile(f.Join(dir, pipelineFile), 1<<20)
	if err == nil {
		_ = json.Unmarshal([]byte(strings.TrimPrefix(string(text), "\ufeff")), &named) // if that fails, the folders stand in for the parts
	}
	for name, value := range named {
		if strings.HasPrefix(string(value), "[") {
			parts = append(parts, name)
		}
	}
	if len(parts) == 0 {
		return l.visibleFolders()
	}
	slices.Sort(parts)
	return slices.DeleteFunc(parts, func(name string) bool { return !l.partial && !l.has(name) })
}

// pieces returns the files that PyTorch's distributed checkpoint names so, unless an index says what to load.
func (l listing) pieces() (names []string) {
	for _, m := range l.members {
		if m.role == roleIndex {
			return nil
		}
		if record.IsShard(m.file) {
			names = append(names, m.file)
		}
	}
	return names
}

// UnindexedShard returns the first of a whole set of shards that lies beside an index, and that no index
// accounts for. listed is the index's own shards, sorted.
func (f FS) UnindexedShard(index string, listed []string) (name string, found bool) {
	dir, base := f.Split(index)
	entries, _ := f.ReadDir(f.Join(dir, ".")) // this only improves a message
	first, found := newListing(entries).unindexedSet(base, listed)
	return first.file, found
}

// IsIndex reports whether a file that stands for a safetensors model is its index.
func IsIndex(name string) bool { return strings.HasSuffix(strings.ToLower(name), ".json") }

// FormatNamed returns the format of the model that a file belongs to, going by its name, or "".
func (f FS) FormatNamed(name string) Format {
	_, base := f.Split(name)
	m, _ := parseMember(base)
	return m.format
}
