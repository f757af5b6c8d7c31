package weights

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
)

// A listing is the names in a folder, sorted.
type listing struct {
	files, folders []string
	members        []member
	partial        bool // only some names were tried
}

func newListing(entries []fs.DirEntry) (l listing) {
	for _, e := range entries {
		if e.IsDir() {
			l.folders = append(l.folders, e.Name())
		} else {
			l.addFile(e.Name())
		}
	}
	return l
}

func (l *listing) addFile(name string) {
	l.files = append(l.files, name)
	if m, ok := parseMember(name); ok {
		l.members = append(l.members, m)
	}
}

func (l listing) has(name string) bool {
	return slices.Contains(l.files, name) || slices.Contains(l.folders, name)
}

func (l listing) visibleFolders() []string {
	return slices.DeleteFunc(slices.Clone(l.folders), func(name string) bool { return strings.HasPrefix(name, ".") })
}

// folderFor returns the folder that is named for a variant, as those of large GGUF models are, or "".
func (l listing) folderFor(variant string) string {
	for _, name := range l.folders {
		if (member{format: GGUF, model: name}).isVariant(variant) {
			return name
		}
	}
	return ""
}

// models returns the file that stands for each model of a format. For "", safetensors comes first.
func (l listing) models(format Format, variant string) []member {
	if format == "" {
		safetensors, gguf := l.models(Safetensors, variant), l.models(GGUF, variant)
		if len(gguf) == 0 || slices.ContainsFunc(safetensors, func(m member) bool { return variant == "" || m.isVariant(variant) }) {
			return safetensors
		}
		return gguf
	}
	leads := map[string]member{}
	for _, m := range l.members {
		if lead, known := leads[m.model]; m.format == format && (!known || m.role < lead.role) {
			leads[m.model] = m
		}
	}
	return slices.SortedFunc(maps.Values(leads), func(a, b member) int { return strings.Compare(a.file, b.file) })
}

// pickModel returns the one of models that their folder stands for.
func pickModel(models []member, variant string) (member, error) {
	wanted := withoutVariants(models)
	if variant != "" {
		wanted = slices.DeleteFunc(slices.Clone(models), func(m member) bool { return !m.isVariant(variant) })
	}
	if len(wanted) == 0 {
		return member{}, fmt.Errorf("the folder has no variant %q, only %s: %w", variant, quoteFiles(models), fs.ErrNotExist)
	}
	best := slices.MinFunc(wanted, byPreference)
	wanted = slices.DeleteFunc(wanted, func(m member) bool { return byPreference(m, best) > 0 })
	switch {
	case len(wanted) > 1:
		return member{}, fmt.Errorf("the folder has several models: %s. Name one, or ask for a variant: %w", quoteFiles(wanted), fs.ErrInvalid)
	case best.format == Safetensors && best.count > 1:
		return member{}, fmt.Errorf("the folder has shards, such as %q, but no %s.safetensors.index.json: %w", best.file, best.model, fs.ErrNotExist)
	}
	return best, nil
}

// withoutVariants leaves out the variants of models that are there themselves.
func withoutVariants(models []member) []member {
	present := map[string]bool{}
	for _, m := range models {
		present[m.model] = m.role != roleRenamed
	}
	return slices.DeleteFunc(slices.Clone(models), func(m member) bool {
		stem, variant := splitVariant(m.model)
		return m.format == Safetensors && variant != "" && present[stem]
	})
}

func byPreference(a, b member) int { return cmp.Compare(a.rank(), b.rank()) }

type rank int

const (
	rankLibraryIndex rank = iota
	rankIndex
	rankLibrary
	rankOther
	rankAccessory
)

// rank puts a library's own names before whatever else lies in its folder.
func (m member) rank() rank {
	stem, _ := splitVariant(m.model)
	switch {
	case m.role == roleRenamed, m.format == GGUF && strings.Contains(strings.ToLower(m.model), "mmproj"):
		return rankAccessory
	case m.format == GGUF:
		return rankOther
	case m.role == roleIndex && isLibraryStem(stem):
		return rankLibraryIndex
	case m.role == roleIndex:
		return rankIndex
	case isLibraryStem(stem):
		return rankLibrary
	}
	return rankOther
}

// noModel says what a folder has in the place of a model of that format, or of either for "".
func (l listing) noModel(format Format) error {
	what := "the folder has no " + cmp.Or(string(format), "safetensors or GGUF") + " file"
	isPickle := func(name string) bool {
		return slices.Contains([]string{".bin", ".pt", ".pth", ".ckpt"}, path.Ext(name))
	}
	switch pickle := slices.IndexFunc(l.files, isPickle); {
	case len(l.members) > 0:
		what += fmt.Sprintf(", only %s (%q)", l.members[0].format, l.members[0].file)
	case pickle >= 0:
		what += fmt.Sprintf(", only a pickle (%q)", l.files[pickle])
	case format != GGUF:
		what = "the folder has neither model.safetensors nor model.safetensors.index.json, and no model of another name"
	}
	if visible := l.visibleFolders(); len(l.members) == 0 && len(visible) > 0 {
		what += ". Its folders were not searched: " + quoteSome(visible)
	}
	return fmt.Errorf("%s: %w", what, fs.ErrNotExist)
}

// unindexedSet returns the first of a whole set of shards that are neither in listed nor of another index.
func (l listing) unindexedSet(index string, listed []string) (first member, found bool) {
	type set struct {
		model string
		count int
	}
	otherIndex, numbers := map[string]bool{}, map[set]map[int]bool{}
	for _, m := range l.members {
		if m.role <= roleVariantIndex && m.file != index {
			otherIndex[m.model] = true
		}
	}
	for _, m := range slices.Backward(l.members) {
		_, isListed := slices.BinarySearch(listed, m.file)
		if m.format != Safetensors || m.count == 0 || isListed || otherIndex[m.model] {
			continue
		}
		key := set{m.model, m.count}
		if numbers[key] == nil {
			numbers[key] = map[int]bool{}
		}
		numbers[key][m.number] = true
		if len(numbers[key]) >= m.count {
			first, found = m, true
		}
	}
	return first, found
}

func quoteFiles(models []member) string {
	names := make([]string, len(models))
	for i, m := range models {
		names[i] = m.file
	}
	return quoteSome(names)
}

// quoteSome lists names for a message.
func quoteSome(names []string) string {
	const most = 30
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%q", Clip(name)))
	}
	if len(names) > most {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(quoted, ", ")
}
