package probe

import (
	"fmt"
	"slices"
)

// A Find is the outcome of a search.
type Find struct {
	Path     string      `json:"path"`               // empty if nothing was found
	Source   string      `json:"source"`             // the rule that found it: a variable's name, or a few words
	Version  string      `json:"version,omitempty"`  // empty if the files do not say
	Rejected []Rejection `json:"rejected,omitempty"` // what was turned down first
}

// Found reports whether the search succeeded.
func (f Find) Found() bool { return f.Path != "" }

// Remedy returns a sentence on the variable whose wrong value made the search fail, such as CUDA_HOME, or nothing.
func (f Find) Remedy() string {
	for _, r := range f.Rejected {
		if !f.Found() && r.Path != "" && slices.Contains(decisiveVariables, r.Source) {
			return "Correct or unset " + r.Source + "."
		}
	}
	return ""
}

// decisiveVariables each end a search: nothing is put in the place of what they name.
var decisiveVariables = []string{"CUDA_HOME", "CUDA_PATH", overrides["cuda"], overrides["cufile"]}

// A Rejection is a candidate that a search turned down.
type Rejection struct {
	Path   string `json:"path"`
	Source string `json:"source"`
	Reason string `json:"reason"`
}

func (r Rejection) String() string {
	if r.Path == "" {
		return r.Source + " " + r.Reason
	}
	return fmt.Sprintf("%s (%s) %s", r.Path, r.Source, r.Reason)
}

// A place is somewhere to look, with the rule that suggests it.
type place struct{ path, source string }

func places(source string, paths ...string) []place {
	list := make([]place, len(paths))
	for i, path := range paths {
		list[i] = place{path, source}
	}
	return list
}

func (f *Find) reject(p place, reason string) {
	if !slices.ContainsFunc(f.Rejected, func(r Rejection) bool { return r.Path == p.path && r.Reason == reason && p.path != "" }) {
		f.Rejected = append(f.Rejected, Rejection{p.path, p.source, reason})
	}
}

func (f Find) accept(p place, version string) Find {
	f.Path, f.Source, f.Version = p.path, p.source, version
	return f
}
