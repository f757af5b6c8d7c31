package report

import (
	"debug/buildinfo"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/builder"
)

// StampPrefix starts the build tag with which mage marks a binary as its own. The rest identifies the sources.
const StampPrefix = "penstock.sources."

// An Origin is how a binary was built, as the go command recorded it.
type Origin struct {
	Tags []string
	Cgo  bool
}

// ReadOrigin reads the build information of a binary.
func ReadOrigin(binary string) (Origin, error) {
	var o Origin
	info, err := buildinfo.ReadFile(binary)
	if err != nil {
		return o, err
	}
	for _, setting := range info.Settings {
		switch setting.Key {
		case "-tags":
			o.Tags = strings.Split(setting.Value, ",")
		case "CGO_ENABLED":
			o.Cgo = setting.Value == "1"
		}
	}
	return o, nil
}

// has says whether the op is in the binary, or nil if the op has no tag to show it.
func (o Origin) has(op *builder.Op) *bool {
	switch {
	case op.TagOn != "":
		return new(o.Cgo && slices.Contains(o.Tags, op.TagOn))
	case op.TagOff != "":
		return new(o.Cgo && !slices.Contains(o.Tags, op.TagOff))
	}
	return nil
}

// remedy says how to get an op that the binary lacks, with the tool that built it.
func (o Origin) remedy(op *builder.Op) string {
	switch {
	case slices.ContainsFunc(o.Tags, func(tag string) bool { return strings.HasPrefix(tag, StampPrefix) }):
		remedy := "Run `go tool mage build` again. It says why it leaves an op out."
		if op.SkipSwitch != "" {
			remedy += " To build on one machine for another, set " + op.SkipSwitch + "=1."
		}
		return remedy
	case !o.Cgo:
		return "Build it again with CGO_ENABLED=1 and a C compiler."
	case slices.Contains(o.Tags, op.TagOff):
		return "Build it again without the tag " + op.TagOff + "."
	case op.TagOn != "":
		return "Build it again with the tag " + op.TagOn + "."
	}
	return "Build it again on a machine where the op is compatible."
}
