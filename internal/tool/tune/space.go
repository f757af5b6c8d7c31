package tune

import (
	"errors"
	"fmt"
	"slices"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/core/dsconfig"
)

// maxCandidates is far more than there can be time for.
const maxCandidates = 10_000

// defaultSpace starts with the defaults. The two switches seldom help, so each is tried once.
func defaultSpace() []aio.Config {
	space := []aio.Config{{}, {SingleSubmit: true}, {SequentialRequests: true}}
	for _, block := range []int{256 << 10, 1 << 20, 8 << 20} {
		for _, depth := range []int{4, 32} {
			for _, workers := range []int{1, 4, 16} {
				space = append(space, aio.Config{BlockSize: block, QueueDepth: depth, Parallelism: workers})
			}
		}
	}
	return space
}

// ParseSweep reads DeepSpeed's sweep file, an object of lists, and returns every combination once.
func ParseSweep(data []byte) ([]aio.Config, error) {
	members, err := dsconfig.ParseObject(data)
	if err != nil {
		return nil, err
	}
	if len(members) == 0 {
		return nil, errors.New(`there is nothing to sweep: want lists, such as {"block_size": ["128K", "1M"]}`)
	}
	blocks, keys := []dsconfig.Block{{}}, map[string]string{}
	for _, m := range members {
		setting, err := dsconfig.SweepSettings.Find(m.Key)
		if err != nil {
			return nil, err
		}
		if earlier, ok := keys[setting.Field]; ok {
			return nil, fmt.Errorf("%s repeats %s: keep one", m.Key, earlier)
		}
		keys[setting.Field] = m.Key
		if blocks, err = multiply(blocks, setting, m.Value.List()); err != nil {
			return nil, err
		}
	}
	var space []aio.Config
	for _, b := range blocks {
		if err := b.Check(); err != nil {
			return nil, err
		}
		if cfg := aio.Config(b.IO); !slices.Contains(space, cfg) {
			space = append(space, cfg)
		}
	}
	return space, nil
}

func multiply(blocks []dsconfig.Block, setting dsconfig.Setting, values []dsconfig.Value) (product []dsconfig.Block, err error) {
	switch {
	case len(values) == 0:
		return nil, fmt.Errorf("%s is an empty list", setting.Key)
	case len(values)*len(blocks) > maxCandidates:
		return nil, fmt.Errorf("the lists make more than %d combinations", maxCandidates)
	}
	for _, b := range blocks {
		for _, v := range values {
			next := b
			if err := setting.Apply(&next, v); err != nil {
				return nil, err
			}
			product = append(product, next)
		}
	}
	return product, nil
}
