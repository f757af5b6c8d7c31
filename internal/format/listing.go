package format

import (
	"cmp"
	"fmt"
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/tensor"
)

// A listing is the names in a folder, sorted.
type listing struct {
	files, folders []string
	members        []Member
	partial        bool // only some names were tried
}

func newListing(entries []fs.DirEntry, formats []Format) (l listing) {
	for _, e := range entries {
		if e.IsDir() {
			l.folders = append(l.folders, e.Name())
		} else {
			l.addFile(e.Name(), formats)
		}
	}
	return l
}

func (l *listing) addFile(name string, formats []Format) {
	l.files = append(l.files, name)
	if m, ok := memberOf(formats, name); ok {
		l.members = append(l.members, m)
	}
}

func memberOf(formats []Format, base string) (Member, bool) {
	for _, format := range formats {
		// Hidden files are drafts, and the ._ files of macOS. Pieces have exact names, such as PyTorch's .metadata.
		if m, ok := format.Member(base); ok && (base[0] != '.' || m.Role == RolePiece) {
			m.File, m.format = base, format
			return m, true
		}
	}
	return Member{}, false
}

// isVariant goes by the end of the model's name, as in "model.fp16" or "llama-Q4_K_M".
func (m Member) isVariant(variant string) bool {
	stem, ok := strings.CutSuffix(strings.ToLower(m.Model), strings.ToLower(variant))
	return ok && (stem == "" || strings.Contains(m.Separators, stem[len(stem)-1:]))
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
		if (Member{Model: name, Separators: ".-"}).isVariant(variant) {
			return name
		}
	}
	return ""
}

// models returns the file that stands for each model of one format: the first that has one, of the variant if that is set.
// If none has that variant, it returns the models of them all.
func (l listing) models(formats []Format, variant string) (all []Member) {
	for _, format := range formats {
		leads := map[string]Member{}
		for _, m := range l.members {
			if lead, known := leads[m.Model]; m.format == format && !m.NoModel && (!known || m.Role < lead.Role) {
				leads[m.Model] = m
			}
		}
		models := slices.SortedFunc(maps.Values(leads), func(a, b Member) int { return strings.Compare(a.File, b.File) })
		if slices.ContainsFunc(models, func(m Member) bool { return variant == "" || m.isVariant(variant) }) {
			return models
		}
		all = append(all, models...)
	}
	return all
}

// pieces returns the ranks' files of a checkpoint, if one is among models and no index says what to load.
func (l listing) pieces(models []Member) (names []string) {
	if len(models) == 0 || slices.ContainsFunc(models, func(m Member) bool { return m.Role == RoleIndex }) {
		return nil
	}
	for _, m := range l.members {
		if m.Role == RolePiece && m.format == models[0].format {
			names = append(names, m.File)
		}
	}
	return names
}

// pickModel returns the one of models that their folder stands for.
func pickModel(models []Member, variant string) (Member, error) {
	wanted := withoutVariants(models)
	if variant != "" {
		wanted = slices.DeleteFunc(slices.Clone(models), func(m Member) bool { return !m.isVariant(variant) })
	}
	if len(wanted) == 0 {
		return Member{}, fmt.Errorf("the folder has no variant %q, only %s: %w", variant, quoteFiles(models), fs.ErrNotExist)
	}
	best := slices.MinFunc(wanted, func(a, b Member) int { return cmp.Compare(a.Preference, b.Preference) })
	wanted = slices.DeleteFunc(wanted, func(m Member) bool { return m.Preference > best.Preference })
	switch {
	case len(wanted) > 1:
		return Member{}, fmt.Errorf("the folder has several models: %s. Name one, or ask for a variant: %w", quoteFiles(wanted), fs.ErrInvalid)
	case best.Needs != "":
		return Member{}, fmt.Errorf("the folder has shards, such as %q, but no %s: %w", best.File, best.Needs, fs.ErrNotExist)
	}
	return best, nil
}

// withoutVariants leaves out the variants of models that are there themselves.
func withoutVariants(models []Member) []Member {
	present := map[string]bool{}
	for _, m := range models {
		present[m.Model] = m.Role != RoleRenamed
	}
	return slices.DeleteFunc(slices.Clone(models), func(m Member) bool { return m.VariantOf != "" && present[m.VariantOf] })
}

// noModel says what a folder has in the place of a model of the wanted formats, whose usual names are those given.
func (l listing) noModel(wanted string, usual []string) error {
	what := "the folder has no " + wanted + " file"
	switch {
	case len(l.members) > 0 && l.members[0].NoModel:
		what = fmt.Sprintf("the folder has no model, only %q, which goes with one. Name that file to load it", l.members[0].File)
	case len(l.members) > 0:
		what += fmt.Sprintf(", only %s (%q)", l.members[0].format, l.members[0].File)
	case len(usual) > 0:
		what = "the folder has neither " + strings.Join(usual, " nor ") + ", and no model of another name"
	}
	if visible := l.visibleFolders(); (len(l.members) == 0 || l.members[0].NoModel) && len(visible) > 0 {
		what += ". Its folders were not searched: " + quoteSome(visible)
	}
	return fmt.Errorf("%s: %w", what, fs.ErrNotExist)
}

func quoteFiles(models []Member) string {
	names := make([]string, len(models))
	for i, m := range models {
		names[i] = m.File
	}
	return quoteSome(names)
}

// quoteSome lists names for a message.
func quoteSome(names []string) string {
	const most = 30
	var quoted []string
	for _, name := range names[:min(len(names), most)] {
		quoted = append(quoted, fmt.Sprintf("%q", tensor.Clip(name)))
	}
	if len(names) > most {
		quoted = append(quoted, fmt.Sprintf("and %d more", len(names)-most))
	}
	return strings.Join(quoted, ", ")
}
