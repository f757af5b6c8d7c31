package safetensors

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// The keys in the metadata of a checkpoint's shard. The first two are those of PyTorch's distributed checkpoint (DCP).
const (
	placesKey  = "DCP_SHARDING_INFO"
	versionKey = "DCP_VERSION"
	markKey    = "penstock.checkpoint" // ties a shard to its save
)

// ManifestName is the file whose appearance commits a checkpoint. In version 1 it was the record of rank 0, so a reader of
// that version finds it, and says that it needs a newer Penstock.
var ManifestName = RecordName(0)

// RecordName returns the name of a rank's record. DCP counts from 1.
func RecordName(rank int) string { return fmt.Sprintf("shard-%05d.penstock.json", rank+1) }

// A Tag is a part of the names of one save's files, so that they can lie beside those of another save of the same step. It
// is empty for the first save of a step in a local folder, whose shards so have DCP's usual names.
type Tag string

func (t Tag) inName() string {
	if t == "" {
		return ""
	}
	return "." + string(t)
}

// A Shard is one of a rank's files. A file holds one piece of a tensor at most, so a rank may have several.
type Shard struct{ Rank, Part, Parts int }

// ShardName returns the name of a shard.
func (t Tag) ShardName(s Shard) string {
	return fmt.Sprintf("shard-%05d-model-%05d-of-%05d%s%s", s.Rank+1, s.Part+1, s.Parts, t.inName(), FileSuffix)
}

// StateName returns the name of the file with a rank's state, if that is too large for the manifest.
func (t Tag) StateName(rank int) string {
	return fmt.Sprintf("shard-%05d.state%s.json", rank+1, t.inName())
}

// MarkerName returns the name of the empty file that lies beside a save's files while they are being written or deleted.
// PyTorch reads every *.safetensors of a folder and knows no manifest. The marker makes it fail, where it would otherwise
// load an incomplete save, or a mixture of two.
func (t Tag) MarkerName() string { return markerStem + t.inName() + FileSuffix }

const markerStem = "penstock-unfinished"

var stepFilePattern = regexp.MustCompile(`^(?:(?:shard-\d+-model-\d+-of-\d+|` + markerStem + `)(?:\.([0-9a-f]{16}-\d+))?\.safetensors|` +
	`shard-\d+\.state(?:\.([0-9a-f]{16}-\d+))?\.json|shard-\d+\.penstock\.json)$`)

// TagOf returns the save that a file of a checkpoint's folder belongs to. It is false for the manifest, and for a name
// that no save writes.
func TagOf(base string) (_ Tag, ok bool) {
	found := stepFilePattern.FindStringSubmatch(base)
	if found == nil || base == ManifestName {
		return "", false
	}
	return Tag(found[1] + found[2]), true
}

// isShard reports whether base is the name of a rank's tensors.
func isShard(base string) bool {
	return strings.HasPrefix(base, "shard-") && strings.HasSuffix(base, FileSuffix) && stepFilePattern.MatchString(base)
}

// ListRanks words some ranks, in ascending order, as "rank 3" or "ranks 1, 4-9".
func ListRanks(ranks []int) string {
	const mostRuns = 50
	var runs []string
	for i := 0; i < len(ranks); i++ {
		if len(runs) == mostRuns {
			runs = append(runs, fmt.Sprintf("and %d more", len(ranks)-i))
			break
		}
		last := i
		for last+1 < len(ranks) && ranks[last+1] == ranks[last]+1 {
			last++
		}
		if last-i < 4 {
			runs = append(runs, strconv.Itoa(ranks[i]))
		} else {
			runs, i = append(runs, fmt.Sprintf("%d-%d", ranks[i], ranks[last])), last
		}
	}
	if len(ranks) == 1 {
		return "rank " + runs[0]
	}
	return "ranks " + strings.Join(runs, ", ")
}
