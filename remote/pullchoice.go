package remote

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/base/modelfile"
	"github.com/penstock-go/penstock/remote/internal/store"
)

// patterns are compiled globs.
type patterns []*regexp.Regexp

func compile(globs []string) (all patterns, err error) {
	all = make(patterns, len(globs))
	for i := 0; i < len(globs) && err == nil; i++ {
		all[i], err = modelfile.Glob(globs[i])
	}
	return all, err
}

func (all patterns) match(name string) bool {
	return slices.ContainsFunc(all, func(p *regexp.Regexp) bool { return p.MatchString(name) })
}

func keep(names []string, wanted func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !wanted(name) })
}

// choose sets the root, and returns the names within it that are to be pulled and those that are not.
func (p *puller) choose(ctx context.Context, name string) (chosen, skipped []string, err error) {
	include, includeErr := compile(p.opts.Include)
	exclude, excludeErr := compile(p.opts.Exclude)
	if err := errors.Join(includeErr, excludeErr); err != nil {
		return nil, nil, err
	}
	named, err := p.files.Node(name)
	if err != nil {
		return nil, nil, err
	}
	file := ""
	if p.root = name; !named.Folder {
		p.root, file = path.Dir(name), path.Base(name)
	}
	all := []string{file}
	if file == "" || len(include) > 0 || modelfile.Parse(file).Format != modelfile.NotWeights {
		if all, err = p.list(ctx, file); err != nil {
			return nil, nil, err
		}
	}
	allowed := keep(all, func(name string) bool { return !exclude.match(name) })
	switch {
	case len(include) > 0:
		if i := slices.IndexFunc(include, func(p *regexp.Regexp) bool { return !slices.ContainsFunc(all, p.MatchString) }); i >= 0 {
			return nil, nil, fmt.Errorf("no file matches %q: %w", p.opts.Include[i], fs.ErrNotExist)
		}
		chosen = keep(allowed, func(name string) bool { return name == file || include.match(name) })
	case file != "":
		set := modelfile.Parse(file)
		chosen = keep(allowed, func(name string) bool {
			return name == file || modelfile.IsCompanion(name) || !set.Index && set.SameSet(modelfile.Parse(name))
		})
	default:
		chosen, err = modelfile.Choose(allowed, p.opts.Variant)
	}
	if err == nil && len(include) == 0 {
		chosen, err = p.withParts(ctx, chosen, exclude)
	}
	switch {
	case err != nil:
		return nil, nil, err
	case len(chosen) == 0 && len(all) > 0:
		return nil, nil, fmt.Errorf("every file is hidden or excluded: %w", fs.ErrNotExist)
	case len(chosen) == 0:
		return nil, nil, fmt.Errorf("the folder has no files: %w", fs.ErrNotExist)
	}
	for _, name := range chosen {
		if !isLocalName(name) || strings.HasPrefix(name+"/", workFolder+"/") {
			return nil, nil, fmt.Errorf("%q cannot be the name of a file in the folder: %w", name, fs.ErrInvalid)
		}
	}
	return chosen, keep(all, func(name string) bool { _, found := slices.BinarySearch(chosen, name); return !found }), nil
}

// withParts adds the shards that an index lists or a number implies, and drops those of an earlier save that its index does
// not list. The result is sorted.
func (p *puller) withParts(ctx context.Context, names []string, exclude patterns) ([]string, error) {
	read := func(index string) ([]byte, error) { return p.readSmall(ctx, index) }
	var whole []string
	done := map[modelfile.Weights]bool{}
	for _, indexes := range []bool{true, false} {
		for _, name := range names {
			w := modelfile.Parse(name)
			if w.Index != indexes {
				continue
			}
			parts, err := modelfile.Parts(name, read)
			if err != nil {
				return nil, err
			}
			set := modelfile.Weights{Format: w.Format, Set: w.Set}
			if done[set] && len(parts) > 0 && !w.Index {
				continue
			}
			done[set] = done[set] || len(parts) > 0
			whole = append(append(whole, name), keep(parts, func(part string) bool { return !exclude.match(part) })...)
		}
	}
	slices.Sort(whole)
	return slices.Compact(whole), nil
}

func (p *puller) readSmall(ctx context.Context, name string) ([]byte, error) {
	const mostBytes = 128 << 20
	node, err := p.find(ctx, name)
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", name, err)
	case node.Folder || node.Bytes > mostBytes:
		return nil, fmt.Errorf("%s is no index of at most %d bytes: %w", name, mostBytes, fs.ErrInvalid)
	case node.Object == nil:
		return os.ReadFile(node.Local)
	}
	content := make([]byte, node.Bytes)
	return content, node.Object.ReadAt(ctx, content, 0)
}

// list returns the sorted names of the files under the root. Beside a file that the address names, it does not descend.
func (p *puller) list(ctx context.Context, file string) (names []string, err error) {
	prefix := strings.TrimPrefix(p.root+"/", "./")
	p.listedAll = file == ""
	if p.hub != nil {
		all, err := p.hub.allFiles(ctx)
		for _, name := range all {
			if name, ok := strings.CutPrefix(name, prefix); ok && (file == "" || len(p.opts.Include) > 0 || !strings.Contains(name, "/")) {
				names = append(names, name)
			}
		}
		return names, err
	}
	err = fs.WalkDir(p.files, p.root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != p.root && file != "" && len(p.opts.Include) == 0:
			return fs.SkipDir
		case len(names) == store.MaxEntries:
			return fmt.Errorf("there are more than %d files. Name a folder with one model: %w", store.MaxEntries, fs.ErrInvalid)
		case !entry.IsDir():
			names = append(names, strings.TrimPrefix(name, prefix))
		}
		return nil
	})
	if names == nil && (errors.Is(err, errors.ErrUnsupported) || errors.Is(err, fs.ErrPermission)) {
		names, err = p.guess(ctx, file, err)
	}
	slices.Sort(names)
	return names, err
}

// guess tries the usual names, where there is no listing. A store that may not be listed denies what it does not have.
func (p *puller) guess(ctx context.Context, file string, unlisted error) ([]string, error) {
	p.listedAll = false
	tried := slices.Clone(modelfile.Companions)
	if file != "" {
		tried = append(tried, file)
	} else {
		variant := strings.TrimSuffix("."+p.opts.Variant, ".")
		for _, usual := range []string{"model.safetensors", "diffusion_pytorch_model.safetensors", "adapter_model.safetensors", "pytorch_model.bin"} {
			ext := path.Ext(usual)
			tried = append(tried, strings.TrimSuffix(usual, ext)+variant+ext, usual+".index"+variant+".json")
		}
	}
	tried = append(tried, keep(p.opts.Include, func(glob string) bool { return !strings.ContainsAny(glob, "*?[") && fs.ValidPath(glob) })...)
	tried = slices.Compact(slices.Sorted(slices.Values(tried)))
	found := make([]string, len(tried))
	err := inParallel(ctx, findsAtOnce, tried, func(ctx context.Context, i int, name string) error {
		node, err := p.find(ctx, name)
		switch {
		case err == nil && !node.Folder:
			found[i] = name
		case err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission):
			return err
		}
		return nil
	})
	if found = keep(found, func(name string) bool { return name != "" }); err != nil {
		return nil, err
	}
	if file == "" && len(p.opts.Include) == 0 && !slices.ContainsFunc(found, isModel) {
		return nil, fmt.Errorf("the folder has no weights of a usual name, and cannot be listed (%w). Name the file or the index", unlisted)
	}
	return p.withParts(ctx, found, nil)
}
