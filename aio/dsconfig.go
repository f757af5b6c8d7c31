package aio

import (
	"fmt"
	"io/fs"

	"github.com/penstock-go/penstock/internal/core/dsconfig"
)

// ParseConfig reads DeepSpeed's "aio" block, which "penstock tune" prints too. data is {"aio": {...}}, the
// inner object alone, a whole ds_config.json, or all that ds_nvme_tune printed, in UTF-8 or UTF-16. Comments
// and trailing commas are allowed.
//
// The keys are block_size, queue_depth, intra_op_parallelism (or thread_count, or num_threads), single_submit,
// overlap_events and use_gds. One that is missing or "auto" leaves its field zero, which is this package's
// default and not DeepSpeed's. So a ds_config.json with no block, or a null one, gives the zero Config. use_gds
// is checked and then left out: the Mode of package gds makes that choice.
//
// The error matches [fs.ErrInvalid], and names each key that is unknown, repeated, out of range or in
// conflict with another. A block that is misspelt, or is not at the top level, is an error too.
func ParseConfig(data []byte) (Config, error) {
	block, _, err := dsconfig.Parse(data)
	if err != nil {
		return Config{}, configError{err}
	}
	return Config(block.IO), nil
}

// A configError matches fs.ErrInvalid without ending in its words.
type configError struct{ cause error }

func (e configError) Error() string { return fmt.Sprintf("aio: parse config: %v", e.cause) }

func (configError) Unwrap() error { return fs.ErrInvalid }
