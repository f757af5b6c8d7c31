package weights

import (
	"context"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/core/track"
)

// maxConflicts is more than anyone reads, and keeps their sorting short.
const maxConflicts = 1000

// A Conflict is a key to which two of a model's files give different values. Each format has a public twin.
type Conflict struct {
	Key   string
	Files [2]string
}

// A MetadataOf is the metadata of one file.
type MetadataOf[Value comparable] struct {
	File   string
	Values map[string]Value
}

// MergeMetadata gives each key its value in the first file that has it. It reports, in the order of the
// keys, where a later file differs, unless the key is one that describes each file by itself.
//
// The result is the first file's own map, since a copy of the largest would take seconds.
func MergeMetadata[Value comparable](ctx context.Context, files []MetadataOf[Value], perFile func(key string) bool) (all map[string]Value, conflicts []Conflict, err error) {
	if len(files) > 0 {
		all = files[0].Values
	}
	if all == nil {
		all = map[string]Value{}
	}
	addedBy := map[string]int{} // the first file, for a key that is not here
	differs := map[string]bool{}
	for i := 1; i < len(files); i++ {
		for key, value := range files[i].Values {
			if ctx.Err() != nil {
				return nil, nil, track.Cancelled(ctx)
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
