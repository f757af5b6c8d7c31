// Package ops declares the ops of sums. It needs no cgo, so the magefile can import it as the program does.
package ops

import (
	"github.com/penstock-go/penstock/builder"
	"github.com/penstock-go/penstock/probe"
)

// All is what the build and the report work from.
var All = []*builder.Op{
	{
		Name: "zlib", Switch: "BUILD_ZLIB", TagOn: "zlib", Purpose: "compute CRC-32",
		Needs:    []builder.Need{builder.HeaderVersion("zlib.h", ">= 1.2", "ZLIB_VERSION"), builder.Function("crc32", "z")},
		Packages: probe.Packages{probe.Debian: "zlib1g-dev", probe.RedHat: "zlib-devel"},
		Remedy:   "Install zlib and its headers.",
	},
	{
		Name: "acme", Switch: "BUILD_ACME", TagOn: "acme", Purpose: "compute Acme's sum",
		Needs:  []builder.Need{builder.Header("acme.h"), builder.Function("acme_sum", "acme")},
		Remedy: "None: this library is made up.",
	},
}
