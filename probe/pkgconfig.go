package probe

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/base/child"
)

// A Package is what pkg-config knows of a library.
type Package struct {
	Version         string
	CFlags, LDFlags []string
}

// PkgConfig asks pkg-config (or PKG_CONFIG, or pkgconf) about one package. PKG_CONFIG_PATH and its kin apply. Like a
// compiler's trials, it runs on this machine whatever the host's Root.
func (h Host) PkgConfig(ctx context.Context, name string) (Package, *Trial) {
	if len(strings.Fields(name)) != 1 || strings.HasPrefix(name, "-") {
		return Package{}, &Trial{Err: fmt.Errorf("%q is not the name of a pkg-config package", name)}
	}
	command, _, err := Host{Env: h.Env}.command("PKG_CONFIG", "pkg-config", "pkgconf")
	if err != nil {
		return Package{}, &Trial{Err: fmt.Errorf("no pkg-config: %w", err)}
	}
	var (
		answers [3][]string
		t       Trial
	)
	for i, question := range []string{"--modversion", "--cflags", "--libs"} {
		t.Command = slices.Concat(command, []string{question, name})
		job := child.Job{Args: t.Command, Env: append(h.Environ(), "LC_ALL=C"), Deadline: runDeadline}
		if t.Output, t.Err = job.Run(ctx); t.OK() {
			answers[i], t.Err = split(t.Output)
		}
		if !t.OK() {
			return Package{}, &t
		}
	}
	return Package{strings.Join(answers[0], " "), answers[1], answers[2]}, &t
}

// With returns a compiler that also has a package's flags, and looks for libraries in its folders first.
func (c Compiler) With(pkg Package) Compiler {
	c.CFlags, c.LDFlags = slices.Concat(c.CFlags, pkg.CFlags), slices.Concat(c.LDFlags, pkg.LDFlags)
	for _, flag := range pkg.LDFlags {
		if dir, ok := strings.CutPrefix(flag, "-L"); ok {
			c.packageDirs = append(slices.Clip(c.packageDirs), dir)
		}
	}
	return c
}

// library is [Host.Library] with the folders of the compiler's packages.
func (c Compiler) library(name string) Find {
	if variable := overrides[name]; variable == "" || c.host.Getenv(variable) == "" {
		for _, path := range libraryFiles(name, c.packageDirs...) {
			if c.host.flaw(path) == "" {
				return Find{}.accept(place{path, "pkg-config"}, libraryVersion(path))
			}
		}
	}
	return c.host.Library(name)
}
