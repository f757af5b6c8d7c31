package tasks

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/internal/tool/report"
)

// stampedPlan is announce for a binary that check may later be asked about.
func (p Project) stampedPlan(ctx context.Context, w io.Writer, settings ...string) (*builder.Plan, error) {
	plan, err := p.announce(ctx, w, settings...)
	if err != nil {
		return nil, err
	}
	tag, err := stamp()
	plan.ExtraTags = append(plan.ExtraTags, tag)
	return plan, err
}

// stamp returns a build tag that identifies the module's sources. It chooses no file: it is there to be recorded in
// the binary's build information. Content decides, as copying a tree changes its times.
func stamp() (string, error) {
	hash := sha256.New()
	tree := os.DirFS(".")
	err := fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrPermission): // then the compiler cannot read it either
			return nil
		case err != nil || name == ".":
			return err
		case entry.IsDir() && outsideModule(tree, name):
			return fs.SkipDir
		case !entry.Type().IsRegular() || !isSource(entry.Name()):
			return nil
		}
		text, err := fs.ReadFile(tree, name)
		fmt.Fprintf(hash, "%q %x\n", name, sha256.Sum256(text))
		return err
	})
	return fmt.Sprintf("%s%x", report.StampPrefix, hash.Sum(nil)[:8]), err
}

// outsideModule reports whether the go command passes over a folder.
func outsideModule(tree fs.FS, dir string) bool {
	base := path.Base(dir)
	_, noModule := fs.Stat(tree, dir+"/go.mod")
	return base[0] == '.' || base[0] == '_' || base == "testdata" || dir == "vendor" || noModule == nil
}

var sourceExtensions = []string{".go", ".c", ".h", ".s", ".S", ".cc", ".cpp", ".cxx", ".hpp", ".cu", ".cuh"}

// isSource leaves out the file that mage generates while it runs.
func isSource(name string) bool {
	return name == "go.mod" ||
		name != "mage_output_file.go" && !strings.HasSuffix(name, "_test.go") && slices.Contains(sourceExtensions, path.Ext(name))
}

// current returns nil if mage built the program from the sources as they are now.
func current(program string) error {
	origin, err := report.ReadOrigin(program)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("there is no %s", program)
	} else if err != nil {
		return err
	}
	want, err := stamp()
	if err == nil && !slices.Contains(origin.Tags, want) {
		err = fmt.Errorf("%s was not built from these sources by mage", program)
	}
	return err
}
