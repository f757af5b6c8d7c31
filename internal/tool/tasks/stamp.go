package tasks

import (
	"crypto/sha256"
	"debug/buildinfo"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// stamp returns a linker setting that identifies the sources under root. No such variable exists: the setting is
// there to be recorded in the binary's build information. Content decides, as copying a tree changes its times.
func stamp(root string) (string, error) {
	hash := sha256.New()
	tree := os.DirFS(root)
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		base := path.Base(name)
		switch {
		case errors.Is(err, fs.ErrPermission): // then the compiler cannot read it either
			return nil
		case err != nil || name == ".":
			return err
		case entry.IsDir() && (base[0] == '.' || base == "testdata" || slices.Contains(notSource, name)):
			return fs.SkipDir
		case !entry.Type().IsRegular() || !isSource(name):
			return nil
		}
		text, err := fs.ReadFile(tree, name)
		fmt.Fprintf(hash, "%q %x\n", name, sha256.Sum256(text))
		return err
	})
	return fmt.Sprintf("main.sourceDigest=%x", hash.Sum(nil)[:8]), err
}

var notSource = []string{"bin", "ci", "dist", "docs", "examples", "vendor"}

// isSource leaves out the Go files at the top, where mage generates one while it runs.
func isSource(name string) bool {
	return name == "go.mod" || strings.Contains(name, "/") && !strings.HasSuffix(name, "_test.go") &&
		slices.Contains([]string{".go", ".c", ".h", ".s"}, path.Ext(name))
}

// current returns nil if the program under root was built from the sources as they are now.
func current(root, program string) error {
	info, err := buildinfo.ReadFile(filepath.Join(root, program))
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no %s", program)
	} else if err != nil {
		return err
	}
	want, err := stamp(root)
	if err != nil {
		return err
	}
	for _, setting := range info.Settings {
		if setting.Key == "-ldflags" && strings.Contains(setting.Value, want) {
			return nil
		}
	}
	return fmt.Errorf("%s was not built from these sources", program)
}
