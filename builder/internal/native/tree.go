package native

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

type language int

const (
	notCompiled language = iota
	c
	cxx
	cuda
)

var languages = map[string]language{".c": c, ".cc": cxx, ".cpp": cxx, ".cxx": cxx, ".cu": cuda}

type file struct {
	name    string
	content []byte
}

func (f file) language() language { return languages[path.Ext(f.name)] }

// A Tree is a snapshot of an op's files, so that what is hashed is what is compiled.
type Tree struct{ files []file }

// ReadTree reads every file but the hidden ones, among which are editors' locks and .git.
func ReadTree(fsys fs.FS) (Tree, error) {
	var t Tree
	if fsys == nil {
		return t, errors.New("its Sources have no FS")
	}
	err := fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		hidden := name != "." && strings.HasPrefix(path.Base(name), ".")
		switch {
		case err != nil:
			return err
		case hidden && entry.IsDir():
			return fs.SkipDir
		case hidden || entry.IsDir():
			return nil
		}
		content, err := fs.ReadFile(fsys, name)
		t.files = append(t.files, file{name, content})
		return err
	})
	if err != nil {
		return t, fmt.Errorf("read its sources: %w", err)
	}
	if !t.has(c) && !t.has(cxx) && !t.has(cuda) {
		return t, errors.New("its sources hold no .c, .cc, .cpp, .cxx or .cu file")
	}
	return t, nil
}

func (t Tree) has(l language) bool {
	return slices.ContainsFunc(t.files, func(f file) bool { return f.language() == l })
}

func (t Tree) write(dir string) error {
	for _, f := range t.files {
		name := filepath.Join(dir, filepath.FromSlash(f.name))
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			return err
		}
		if err := os.WriteFile(name, f.content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// HasCUDA reports whether the tree needs nvcc.
func (t Tree) HasCUDA() bool { return t.has(cuda) }
