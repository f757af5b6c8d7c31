package builder

import (
	"cmp"
	"strings"

	"github.com/penstock-go/penstock/probe"
)

// A remedied error is an unmet need that the op's own remedy would not cure.
type remedied struct {
	error
	remedy string
}

var compilerPackages = probe.Packages{
	probe.Debian: "build-essential", probe.RedHat: "gcc glibc-devel", probe.SUSE: "gcc glibc-devel",
	probe.Arch: "base-devel", probe.Alpine: "build-base",
}

// install asks for the packages of this distribution, or gives the other words if there are none.
func (p *Plan) install(packages probe.Packages, otherwise string) string {
	if command := packages.Command(p.host.Distribution()); command != "" {
		return "Run `" + command + "`."
	}
	return otherwise
}

// remedy says what to do about an unmet need. A wrong setting comes first, since it hides whatever is installed.
func (p *Plan) remedy(r *Result, otherwise string) string {
	var wrong string
	if r.forCUDA {
		wrong = p.Toolkit.Remedy()
	}
	for _, library := range r.Libraries {
		wrong = cmp.Or(library.Remedy(), wrong)
		if library.Name == "cufile" && library.Source == "PENSTOCK_CUFILE_LIBRARY" { // it names a file, but the wrong one
			wrong = "Correct or unset " + library.Source + "."
		}
	}
	if wrong != "" {
		return wrong
	}
	return p.install(r.Op.Packages, cmp.Or(r.Op.Remedy, otherwise))
}

// compilerRemedy blames the settings that the user has changed before the compiler itself.
func (p *Plan) compilerRemedy() string {
	var set []string
	for _, variable := range []string{"CC", "CPPFLAGS", "CFLAGS", "LDFLAGS", "CGO_CPPFLAGS", "CGO_CFLAGS", "CGO_LDFLAGS"} {
		if p.host.Getenv(variable) != "" && (variable == "CC" || len(p.Compiler.Command) > 0) {
			set = append(set, variable)
		}
	}
	if len(set) > 0 {
		return "Correct or unset " + strings.Join(set, ", ") + "."
	}
	return p.install(compilerPackages, "Install gcc and the C library's headers.")
}
