package builder

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/go-version"
)

// PkgConfig needs a pkg-config package whose version meets a constraint, such as ">= 1.2, < 2" or "~> 1.2". An empty
// constraint allows any. The package's flags go to the op's later needs and to the build.
func PkgConfig(name, constraint string) Need { return pkgConfig{name, constraint} }

// HeaderVersion needs a C header whose macros give a version that meets a constraint as in [PkgConfig]. Name one macro
// that holds a string or a number, such as "ZLIB_VERSION", or several that hold its parts, the major one first.
func HeaderVersion(header, constraint string, macros ...string) Need {
	return &headerVersion{header, constraint, slices.Clone(macros)}
}

// LibraryVersion needs a shared library, named as after -l, whose version meets a constraint as in [PkgConfig]. The
// version is that of the pkg-config file of the same name beside it. Without one it is the number in the library's file
// name, as in libcufile.so.1.15.1, which for many libraries is only that of the ABI: prefer [HeaderVersion] for those.
func LibraryVersion(library, constraint string) Need { return libraryVersion{library, constraint} }

// ToolkitVersion needs a CUDA toolkit whose version meets a constraint as in [PkgConfig].
func ToolkitVersion(constraint string) Need { return toolkitVersion{constraint} }

type pkgConfig struct{ name, constraint string }

func (n pkgConfig) check(ctx context.Context, p *Plan, r *Result) error {
	pkg, t := p.host.PkgConfig(ctx, n.name)
	if !r.keep(t).OK() {
		return fmt.Errorf("pkg-config cannot supply %s: %w", n.name, t)
	}
	if err := meets(r, n.name, pkg.Version, n.constraint); err != nil {
		return err
	}
	// A package's file can outlive its library.
	if t := r.keep(p.compilerFor(r).With(pkg).Link(ctx, emptyProgram)); !t.OK() {
		return fmt.Errorf("the flags of %s do not work: %w", n.name, t)
	}
	for _, flag := range slices.Clone(pkg.LDFlags) {
		if dir, ok := strings.CutPrefix(flag, "-L"); ok && !strings.HasSuffix(dir, "/stubs") {
			pkg.LDFlags = append(pkg.LDFlags, "-Wl,-rpath,"+dir) // or the program would build and not start
		}
	}
	r.packages = append(r.packages, pkg)
	return nil
}

type headerVersion struct {
	header, constraint string
	macros             []string
}

func (n *headerVersion) check(ctx context.Context, p *Plan, r *Result) error {
	if err := (header{n.header}).check(ctx, p, r); err != nil {
		return err
	}
	have, t := p.compilerFor(r).HeaderVersion(ctx, n.header, n.macros...)
	if !r.keep(t).OK() {
		// An old release may lack the macro.
		return remedied{fmt.Errorf("the version of <%s> is unknown: %w", n.header, t), r.Op.versionRemedy(n.constraint)}
	}
	return meets(r, "<"+n.header+">", have, n.constraint)
}

type libraryVersion struct{ library, constraint string }

func (n libraryVersion) check(_ context.Context, p *Plan, r *Result) error {
	i := slices.IndexFunc(r.Libraries, func(l Library) bool { return l.Name == n.library })
	if i < 0 {
		i, r.Libraries = len(r.Libraries), append(r.Libraries, Library{n.library, p.host.Library(n.library)})
	}
	if !r.Libraries[i].Found() {
		return fmt.Errorf("lib%s was not found", n.library)
	}
	return meets(r, r.Libraries[i].Path, r.Libraries[i].Version, n.constraint)
}

type toolkitVersion struct{ constraint string }

func (n toolkitVersion) check(_ context.Context, p *Plan, r *Result) error {
	if !p.Toolkit.Found() {
		return errors.New("no CUDA toolkit was found")
	}
	return meets(r, "the CUDA toolkit at "+p.Toolkit.Path, p.Toolkit.Version, n.constraint)
}

// Only the numbers count: a constraint would take the "w" of OpenSSL's 1.1.1w for a prerelease, and refuse it.
var release = regexp.MustCompile(`\d+(\.\d+)*`)

func meets(r *Result, what, have, constraint string) error {
	if constraint == "" {
		return nil
	}
	want, err := version.NewConstraint(constraint)
	if err != nil {
		return err
	}
	v, err := version.NewVersion(release.FindString(have))
	if err != nil {
		return fmt.Errorf("the version of %s is unknown, and must be %s", what, constraint)
	}
	if !want.Check(v) {
		return remedied{fmt.Errorf("%s is version %s, not %s", what, have, constraint), r.Op.versionRemedy(constraint)}
	}
	return nil
}

// versionRemedy does not name the op's Packages, which would install the same version again.
func (op *Op) versionRemedy(constraint string) string {
	return cmp.Or(op.VersionRemedy, "Upgrade or replace it with a version that is "+cmp.Or(constraint, "newer")+".")
}

// validate finds mistakes in an op's declaration, which would otherwise pass for something that the machine lacks.
func (op *Op) validate() error {
	var errs []error
	for _, need := range op.Needs {
		var constraint string
		switch n := need.(type) {
		case nil:
			errs = append(errs, fmt.Errorf("op %s: a need is nil", op.Name))
		case *ownCheck:
			if n.run == nil {
				errs = append(errs, fmt.Errorf("op %s: the check for %s is nil", op.Name, n.what))
			}
		case *cpuNeed:
			for _, feature := range n.features {
				if feature.Arch() == "" {
					errs = append(errs, fmt.Errorf("op %s: %q is not one of package probe's CPU features", op.Name, feature))
				}
			}
		case *headerVersion:
			if constraint = n.constraint; len(n.macros) == 0 {
				errs = append(errs, fmt.Errorf("op %s: the version of <%s> needs a macro", op.Name, n.header))
			}
		case pkgConfig:
			constraint = n.constraint
		case libraryVersion:
			constraint = n.constraint
		case toolkitVersion:
			constraint = n.constraint
		}
		if _, err := version.NewConstraint(constraint); err != nil && constraint != "" {
			errs = append(errs, fmt.Errorf("op %s: %w", op.Name, err))
		}
	}
	return errors.Join(errs...)
}
