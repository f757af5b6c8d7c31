package safetensors

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"

	"github.com/penstock-go/penstock/internal/weights"
)

const (
	fileSuffix  = ".safetensors"
	indexSuffix = fileSuffix + ".index.json"
	singleName  = "model" + fileSuffix
	indexName   = "model" + indexSuffix
)

// join returns the name of a local file in dir.
func join(dir, name string) string { return weights.FS{}.Join(dir, name) }

// resolve returns the file or index that stands for path.
func resolve(in weights.FS, path string) (string, error) {
	if info, err := in.Stat(path); err != nil || !info.IsDir() {
		return path, nil //nolint:nilerr // opening it reports the error
	}
	for _, name := range []string{singleName, indexName} {
		if _, err := in.Lstat(in.Join(path, name)); !errors.Is(err, fs.ErrNotExist) {
			return in.Join(path, name), nil
		}
	}
	// A repository in the Hugging Face cache.
	if ref, err := in.ReadFile(in.Join(path, "refs/main"), 4<<10); err == nil {
		if revision := strings.TrimSpace(string(ref)); filepath.IsLocal(revision) && revision == filepath.Base(revision) {
			return resolve(in, in.Join(path, "snapshots/"+revision))
		}
	}
	listing, err := in.ReadDir(path)
	if err != nil {
		return "", err
	}
	endingIn := func(suffixes ...string) (names []string) {
		for _, entry := range listing {
			for _, suffix := range suffixes {
				if name := entry.Name(); strings.HasSuffix(name, suffix) && !strings.HasPrefix(name, ".") {
					names = append(names, name)
				}
			}
		}
		return names
	}
	found := endingIn(indexSuffix)
	if len(found) == 0 {
		found = endingIn(fileSuffix)
	}
	switch pickles, ggufs := endingIn(".bin", ".pt", ".pth", ".ckpt"), endingIn(".gguf"); {
	case len(found) > 0 && strings.HasSuffix(found[0], fileSuffix) && strings.Contains(found[0], "-of-"):
		return "", fmt.Errorf("the folder has shards, such as %q, but no %s: %w", found[0], indexName, fs.ErrNotExist)
	case len(found) == 1:
		return in.Join(path, found[0]), nil
	case len(found) > 1:
		return "", fmt.Errorf("the folder has several models, such as %q and %q. Name one: %w", found[0], found[1], fs.ErrInvalid)
	case len(ggufs) > 0:
		return "", fmt.Errorf("the folder has no safetensors file, only GGUF (%q): %w", ggufs[0], fs.ErrNotExist)
	case len(pickles) > 0:
		return "", fmt.Errorf("the folder has no safetensors file, only a pickle (%q): %w", pickles[0], fs.ErrNotExist)
	}
	return "", fmt.Errorf("the folder has neither %s nor %s: %w", singleName, indexName, fs.ErrNotExist)
}
