package dsconfig

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/core/hostio"
)

const blockKey = "aio"

// A Block is what DeepSpeed's "aio" object says. As JSON it is that object.
type Block struct {
	IO     hostio.Config
	UseGDS bool
}

// MarshalJSON implements json.Marshaler.
func (b Block) MarshalJSON() ([]byte, error) {
	return json.Marshal(struct {
		BlockSize     int  `json:"block_size,omitzero"`
		QueueDepth    int  `json:"queue_depth,omitzero"`
		Parallelism   int  `json:"intra_op_parallelism,omitzero"`
		SingleSubmit  bool `json:"single_submit"`
		OverlapEvents bool `json:"overlap_events"`
		UseGDS        bool `json:"use_gds,omitzero"`
	}{b.IO.BlockSize, b.IO.QueueDepth, b.IO.Parallelism, b.IO.SingleSubmit, !b.IO.SequentialRequests, b.UseGDS})
}

// Parse reads the block from {"aio": {...}}, from a whole ds_config.json, or from the inner object alone.
// found is false for an object that has nothing of the kind.
func Parse(data []byte) (b Block, found bool, err error) {
	top, err := ParseObject(data)
	if err != nil {
		return Block{}, false, err
	}
	members, found, err := locate(top)
	if err != nil || !found {
		return Block{}, false, err
	}
	b, err = read(members)
	for _, m := range top {
		// In a whole ds_config.json, a section of that name would be someone else's.
		if setting, unknown := ownSettings.Find(m.Key); unknown == nil && strings.HasPrefix(m.Value.String(), `"`) {
			err = errors.Join(err, setting.Apply(&b, m.Value))
		}
	}
	return b, true, err
}

func locate(top []Member) (block []Member, found bool, err error) {
	var loose, nested string
	seen := false
	for _, m := range top {
		_, isSetting := blockSettings.resembling(m.Key)
		switch {
		case m.Key == blockKey && seen:
			return nil, false, fmt.Errorf("%q appears twice", blockKey)
		case m.Key == blockKey:
			seen = true
			if block, found = m.Value.members(); !found && m.Value.String() != "null" { // to DeepSpeed, null is no block
				return nil, false, fmt.Errorf("%s is %s: want an object", blockKey, m.Value)
			}
		case misspelt(m):
			return nil, false, fmt.Errorf("unknown key %q: did you mean %q?", m.Key, blockKey)
		case isSetting:
			loose = m.Key
		case holdsBlock(m.Value):
			nested = m.Key
		}
	}
	switch {
	case found && loose != "":
		return nil, false, fmt.Errorf("%s is beside the %q block: move it inside", loose, blockKey)
	case nested != "" && !found:
		return nil, false, fmt.Errorf("the %q block is inside %q: move it to the top level", blockKey, nested)
	case loose != "":
		return top, true, nil
	}
	return block, found, nil
}

// misspelt goes by the contents too, as many short keys are close to "aio".
func misspelt(m Member) bool {
	near := resembles(m.Key, blockKey) || strings.Contains(strings.ToLower(m.Key), blockKey) || resembles(m.Key, "async_io")
	return strings.EqualFold(m.Key, blockKey) || near && holdsSettings(m.Value)
}

// holdsSettings is true for an object that has settings of the block and nothing else.
func holdsSettings(v Value) bool {
	members, _ := v.members()
	return len(members) > 0 && !slices.ContainsFunc(members, func(m Member) bool {
		_, ok := blockSettings.resembling(m.Key)
		return !ok
	})
}

func holdsBlock(v Value) bool {
	members, _ := v.members()
	return slices.ContainsFunc(members, func(m Member) bool { return m.Key == blockKey || holdsBlock(m.Value) })
}

// read reports every fault at once.
func read(members []Member) (Block, error) {
	var b Block
	var faults []error
	keys, fields := map[string]bool{}, map[string]Member{}
	for _, m := range members {
		setting, err := blockSettings.Find(m.Key)
		before := b
		if err == nil {
			err = setting.Apply(&b, m.Value)
		}
		earlier, repeated := fields[setting.Field]
		switch {
		case err != nil:
			faults = append(faults, err)
			continue
		case keys[m.Key]:
			faults = append(faults, fmt.Errorf("%s appears twice, as %s and as %s", m.Key, earlier.Value, m.Value))
		case repeated && b != before:
			faults = append(faults, fmt.Errorf("%s is %s and %s is %s, but they are the same setting: keep one",
				earlier.Key, earlier.Value, m.Key, m.Value))
		}
		keys[m.Key], fields[setting.Field] = true, m
	}
	if err := errors.Join(append(faults, b.Check())...); err != nil {
		return Block{}, err
	}
	return b, nil
}
