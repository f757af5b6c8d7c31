package record

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// The keys in a shard's metadata.
const (
	// PlacesKey holds JSON: for each tensor, an object with StartField.
	PlacesKey  = "DCP_SHARDING_INFO"
	VersionKey = "DCP_VERSION"
	// MarkKey ties a shard to its record.
	MarkKey = "penstock.checkpoint"
)

// The fields of a piece under PlacesKey.
const (
	StartField = "saved_offsets"
	ShapeField = "penstock_shape" // of the whole tensor
)

// ShardName returns the name of a rank's tensors. DCP counts from 1.
func ShardName(rank int) string {
	return fmt.Sprintf("shard-%05d-model-00001-of-00001.safetensors", rank+1)
}

// Name returns that of a rank's record.
func Name(rank int) string { return fmt.Sprintf("shard-%05d.penstock.json", rank+1) }

var shardPattern = regexp.MustCompile(`^shard-\d+-model-\d+-of-\d+\.safetensors$`)

// IsShard reports whether base is a name that DCP gives a rank's tensors.
func IsShard(base string) bool {
	return strings.HasPrefix(base, "shard-") && shardPattern.MatchString(base)
}

// IsRecord reports whether base is the name of a record.
func IsRecord(base string) bool {
	return strings.HasPrefix(base, "shard-") && strings.HasSuffix(base, ".penstock.json")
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
