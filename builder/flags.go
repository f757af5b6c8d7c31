package builder

import (
	"crypto/sha256"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/mattn/go-shellwords"

	"github.com/penstock-go/penstock/builder/internal/native"
)

// Tags returns the build tags that put in the selected ops and leave out the others, after any in GOFLAGS.
func (p *Plan) Tags() []string {
	tags := p.userTags()
	for _, r := range p.Results {
		tag := r.Op.TagOff
		if r.Selected {
			tag = r.Op.TagOn
		}
		if tag != "" && !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	return append(tags, p.ExtraTags...)
}

func (p *Plan) userTags() []string {
	return strings.FieldsFunc(p.goFlag("tags"), func(r rune) bool { return r == ',' || r == ' ' })
}

// Flags returns the arguments for go build, test or install. Further linker flags go into the one -ldflags.
func (p *Plan) Flags(ldflags ...string) []string {
	for _, r := range p.Results {
		if r.Selected && r.Op.PathVariable != "" && len(r.Libraries) > 0 && r.Libraries[0].Found() {
			ldflags = append(slices.Clip(ldflags), "-X", r.Op.PathVariable+"="+r.Libraries[0].Path)
		}
	}
	flags := []string{"-tags=" + strings.Join(p.Tags(), ",")}
	if len(ldflags) > 0 {
		flags = append(flags, "-ldflags="+strings.TrimSpace(p.goFlag("ldflags")+" "+join(ldflags)))
	}
	return flags
}

// goFlag returns a flag's value in GOFLAGS, which ours on the command line would otherwise replace.
func (p *Plan) goFlag(name string) (value string) {
	words, _ := shellwords.Parse(p.host.Getenv("GOFLAGS")) // the go command reports a malformed value
	for _, word := range words {
		if v, ok := strings.CutPrefix(strings.TrimLeft(word, "-"), name+"="); ok {
			value = v
		}
	}
	return value
}

// Env returns the NAME=value settings that the go command needs on top of the host's environment.
func (p *Plan) Env() []string {
	if p.noCgo != nil {
		return []string{"CGO_ENABLED=0"}
	}
	cflags, ldflags := p.withGoDefault("CGO_CFLAGS", p.Compiler.CFlags), p.Compiler.LDFlags
	for _, r := range p.Results {
		if r.Selected {
			ldflags = slices.Concat(ldflags, r.ldflags)
			for _, pkg := range r.packages {
				cflags = slices.Concat(cflags, pkg.CFlags)
				if !r.Op.Dlopen {
					ldflags = slices.Concat(ldflags, pkg.LDFlags)
				}
			}
			cflags = slices.Concat(cflags, r.toolkit.IncludeFlags())
			if !r.Op.Dlopen {
				ldflags = slices.Concat(ldflags, r.toolkit.FolderFlags())
			}
		}
	}
	// A shell that has taken in an earlier plan's exports hands its fingerprint back.
	const fingerprint = "-DPENSTOCK_FINGERPRINT="
	cflags = slices.DeleteFunc(slices.Clone(cflags), func(flag string) bool { return strings.HasPrefix(flag, fingerprint) })
	return []string{
		"CGO_ENABLED=1",
		"CC=" + join(p.Compiler.Command),
		"CGO_CPPFLAGS=", // they are in cflags
		// Go's cache does not see files outside the module, but it does see flags.
		"CGO_CFLAGS=" + join(slices.Concat(cflags, []string{fingerprint + p.Fingerprint()})),
		"CGO_CXXFLAGS=" + join(p.withGoDefault("CGO_CXXFLAGS", slices.Concat(native.PreprocessorFlags(cflags), p.cxxFlags))),
		"CGO_LDFLAGS=" + join(ldflags),
	}
}

// withGoDefault puts Go's default for a variable before flags, as setting the variable would lose it.
func (p *Plan) withGoDefault(variable string, flags []string) []string {
	if p.host.Getenv(variable) != "" {
		return flags
	}
	return slices.Concat([]string{"-O2", "-g"}, flags)
}

// Fingerprint identifies the compiler, toolkit, libraries and headers. A change in it makes Go compile all C code
// again.
func (p *Plan) Fingerprint() string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%q %q %q %q\n", p.Compiler.Command, p.Compiler.Version, p.Toolkit.Path, p.Toolkit.Version)
	for _, r := range p.Results {
		files := slices.Clone(r.headers)
		for _, library := range r.Libraries {
			files = append(files, library.Path)
		}
		for _, path := range files {
			if info, err := os.Stat(path); err == nil {
				fmt.Fprintf(hash, "%q %d %d\n", path, info.Size(), info.ModTime().UnixNano())
			}
		}
		for _, pkg := range r.packages {
			fmt.Fprintf(hash, "%q\n", pkg.Version)
		}
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8])
}

// join quotes words for the go command, which knows quotes around a whole word and no escapes.
func join(words []string) string {
	quoted := slices.Clone(words)
	for i, word := range words {
		switch {
		case !strings.ContainsAny(word, " \t\r\n") && strings.IndexAny(word, `'"`) != 0:
		case strings.Contains(word, "'"):
			quoted[i] = `"` + word + `"`
		default:
			quoted[i] = "'" + word + "'"
		}
	}
	return strings.Join(quoted, " ")
}
