package format

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

// A Finder applies the rules for folders, which docs/models.md lists.
type Finder struct {
	In storage.FS
	// Formats are those that the caller accepts, in order of preference. Known has them all, to name what a file is instead.
	Formats, Known []Format
	Variant        string
}

// Found is what stands for a model.
type Found struct {
	Name   string // of a file or an index; for Pieces, of their folder
	Format Format // for Pieces. That of a file is told by its content
	// Pieces are the names, within the folder, of the files of a checkpoint that many ranks saved.
	Pieces []string
	// ByFolder says that a folder was named, and that this has one of its usual names.
	ByFolder bool
}

// maxDescent reaches a variant's folder within a snapshot, and ends a loop of links.
const maxDescent = 2

// Find returns what a file or a folder stands for.
func (f Finder) Find(path string) (Found, error) {
	if info, err := f.In.Stat(path); err == nil && info.IsDir() {
		return f.findIn(path, maxDescent)
	}
	_, base := f.In.Split(path)
	if m, _ := memberOf(f.Known, base); f.Variant != "" && !m.isVariant(f.Variant) {
		return Found{}, fmt.Errorf("the variant %q is asked for, and this is neither a folder nor a file of that variant: %w", f.Variant, fs.ErrInvalid)
	}
	return Found{Name: path}, nil // opening it reports any error
}

func (f Finder) findIn(dir string, descent int) (Found, error) {
	// On a server this costs requests, so only a folder that is named like a step is asked.
	_, base := f.In.Split(strings.TrimRight(dir, "/"))
	if m, ok := f.Formats[0].(Manifested); ok && f.Variant == "" && (f.In.Local() || strings.HasPrefix(base, "step-")) {
		if _, err := f.In.Lstat(f.In.Join(dir, m.Manifest())); err == nil {
			return Found{Name: dir, Format: f.Formats[0], Pieces: []string{m.Manifest()}}, nil
		}
	}
	// These cost no listing. A save switches between them.
	first, _ := f.Formats[0].UsualNames(f.Variant)
	if name := f.firstOf(dir, first); name != "" {
		return Found{Name: name, ByFolder: true}, nil
	}
	if revision := f.mainRevision(dir); descent > 0 && revision != "" {
		return f.findBelow(dir, "snapshots/"+revision, descent)
	}
	l, err := f.list(dir)
	if err != nil {
		return Found{}, err
	}
	if parts := f.pipelineParts(dir, l); len(parts) > 0 && len(first) > 0 {
		return Found{}, fmt.Errorf("the folder is a diffusers pipeline, which is several models. Name one of its parts: %s: %w", quoteSome(parts), fs.ErrInvalid)
	}
	models := l.models(f.Formats, f.Variant)
	if pieces := l.pieces(models); len(pieces) > 0 && f.Variant == "" {
		return Found{Name: dir, Format: models[0].format, Pieces: pieces}, nil
	}
	matches := func(m Member) bool { return m.isVariant(f.Variant) }
	switch {
	case descent > 0 && f.Variant != "" && !slices.ContainsFunc(models, matches) && l.folderFor(f.Variant) != "":
		return f.findBelow(dir, l.folderFor(f.Variant), descent)
	case len(models) > 0:
		m, err := pickModel(models, f.Variant)
		return Found{Name: f.In.Join(dir, m.File)}, err
	case descent > 0 && l.has("snapshots"):
		return f.findInOnlySnapshot(dir, descent)
	}
	return Found{}, l.noModel(f.wanted(), first)
}

// wanted names the formats that the caller accepts.
func (f Finder) wanted() string {
	var names []string
	for _, format := range f.Formats {
		names = append(names, format.String())
	}
	return strings.Join(names, " or ")
}

func (f Finder) findBelow(dir, folder string, descent int) (Found, error) {
	found, err := f.findIn(f.In.Join(dir, folder), descent-1)
	if err != nil {
		return Found{}, fmt.Errorf("in %q: %w", tensor.Clip(folder), err)
	}
	return found, nil
}

// firstOf returns the first of names that exists in dir, or "". One that is denied comes last, since a store that may
// not be listed denies what it does not have.
func (f Finder) firstOf(dir string, names []string) (denied string) {
	for _, name := range names {
		name = f.In.Join(dir, name)
		switch _, err := f.In.Lstat(name); {
		case errors.Is(err, fs.ErrPermission):
			denied = cmp.Or(denied, name)
		case !errors.Is(err, fs.ErrNotExist):
			return name
		}
	}
	return denied
}

// exists leaves a broken link, or a lack of permission, for the opening to report.
func (f Finder) exists(dir, name string) bool {
	_, err := f.In.Lstat(f.In.Join(dir, name))
	return !errors.Is(err, fs.ErrNotExist)
}

// list tries the formats' usual names where there are no listings.
func (f Finder) list(dir string) (l listing, err error) {
	entries, err := f.In.ReadDir(dir)
	if !errors.Is(err, errors.ErrUnsupported) {
		return newListing(entries, f.Known), err
	}
	names := []string{pipelineFile}
	for i, format := range f.Formats {
		first, others := format.UsualNames(f.Variant)
		if i > 0 {
			names = append(names, first...)
		}
		names = append(names, others...)
	}
	for _, name := range names {
		if f.exists(dir, name) {
			l.addFile(name, f.Known)
		}
	}
	if len(l.files) == 0 {
		return l, fmt.Errorf("the folder has no model of a usual name, and cannot be listed. Name the file: %w: %w", err, fs.ErrNotExist)
	}
	l.partial = true
	return l, nil
}

// mainRevision returns the snapshot that a repository in the Hugging Face cache stands for, or "".
func (f Finder) mainRevision(dir string) string {
	ref, err := f.In.ReadFile(f.In.Join(dir, "refs/main"), 4<<10)
	revision := strings.TrimSpace(string(ref))
	if err != nil || !filepath.IsLocal(revision) || revision != filepath.Base(revision) {
		return ""
	}
	return revision
}

// findInOnlySnapshot is for a cache that was filled by commit or by tag, and so has no refs/main.
func (f Finder) findInOnlySnapshot(dir string, descent int) (Found, error) {
	entries, err := f.In.ReadDir(f.In.Join(dir, "snapshots"))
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
		return f.findBelow(dir, snapshots[0], descent)
	}
	return Found{}, fmt.Errorf("the cache has several snapshots, and no refs/main to choose by. Name one: %s: %w", quoteSome(snapshots), fs.ErrInvalid)
}

const pipelineFile = "model_index.json"

// pipelineParts returns the parts of a diffusers pipeline that are in the folder. The safetensors files at the
// top of a pipeline are extras, such as a LoRA.
func (f Finder) pipelineParts(dir string, l listing) (parts []string) {
	if !l.has(pipelineFile) {
		return nil
	}
	var named map[string]json.RawMessage
	text, err := f.In.ReadFile(f.In.Join(dir, pipelineFile), 1<<20)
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
