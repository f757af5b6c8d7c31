package format

import (
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/storage"
)

// maxConflicts is more than anyone reads, and keeps their sorting short.
const maxConflicts = 1000

// A Conflict is a key to which two of a model's files give different values.
type Conflict struct {
	Key   string
	Files [2]string
}

// A MetadataOf is the metadata of one file.
type MetadataOf[V comparable] struct {
	File   string
	Values map[string]V
}

// MergeMetadata gives each key its value in the first file that has it. It reports, in the order of the
// keys, where a later file differs, unless the key is one that describes each file by itself.
//
// The result is the first file's own map, since a copy of the largest would take seconds.
func MergeMetadata[V comparable](in storage.FS, files []MetadataOf[V], perFile func(key string) bool) (all map[string]V, conflicts []Conflict, err error) {
	if len(files) > 0 {
		all = files[0].Values
	}
	if all == nil {
		all = map[string]V{}
	}
	addedBy := map[string]int{} // the first file, for a key that is not here
	differs := map[string]bool{}
	for i := 1; i < len(files); i++ {
		for key, value := range files[i].Values {
			if err := in.Err(); err != nil {
				return nil, nil, err
			}
			switch first, known := all[key]; {
			case !known:
				all[key], addedBy[key] = value, i
			case first != value && !differs[key] && len(conflicts) < maxConflicts && !perFile(key):
				differs[key] = true
				conflicts = append(conflicts, Conflict{key, [2]string{files[addedBy[key]].File, files[i].File}})
			}
		}
	}
	slices.SortFunc(conflicts, func(a, b Conflict) int { return strings.Compare(a.Key, b.Key) })
	return all, conflicts, nil
}
