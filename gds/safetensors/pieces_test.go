//go:build linux

package safetensors

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"testing/fstest"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/testkit"
)

type placedPiece struct {
	Tensor
	start []int64
}

// asPyTorch writes one piece to a shard, without the whole shape and without records.
func asPyTorch(t *testing.T, pieces ...placedPiece) string {
	dir := t.TempDir()
	for rank, p := range pieces {
		places, err := json.Marshal(map[string]map[string][]int64{p.Name: {"saved_offsets": p.start, "unknown": {1}}})
		check(t, err)
		metadata, err := json.Marshal(map[string]string{"format": "pt", "DCP_VERSION": "1.0", "DCP_SHARDING_INFO": string(places)})
		check(t, err)
		entry, err := json.Marshal(plainEntry{p.DType, append([]int64{}, p.Shape...), [2]int64{0, p.Size()}})
		check(t, err)
		put(t, dir, shardName(rank), append(raw(fmt.Sprintf(`{"__metadata__":%s,%q:%s}`, metadata, p.Name, entry), 0), p.Host...))
	}
	return dir
}

func at(row, column, rows, columns int64) placedPiece {
	return placedPiece{random(1, "w", U8, rows, columns), []int64{row, column}}
}

func TestPiecesMustTile(t *testing.T) {
	scalar := placedPiece{random(1, "w", U8), []int64{}}
	for words, pieces := range map[string][]placedPiece{
		"leave a gap: they have 12 of the 18":    {at(0, 0, 2, 3), at(4, 0, 2, 3)},
		"leave a gap: they have 12 of the 16":    {at(0, 0, 2, 4), at(2, 0, 2, 2)},
		"[2 3] at [0 0] in":                      {at(0, 0, 2, 3), at(1, 0, 2, 3), at(4, 0, 1, 3)}, // as many elements as the shape has
		"overlaps the piece [] at []":            {scalar, scalar},
		"is I8":                                  {at(0, 0, 2, 3), {random(1, "w", I8, 2, 3), []int64{2, 0}}},
		"has 1 dimensions":                       {at(0, 0, 2, 3), {random(1, "w", U8, 3), []int64{2}}},
		"does not say where":                     {{random(1, "w", U8, 3), []int64{0, 0}}},
		"ends beyond the largest index":          {at(1<<63-1, 0, 1, 1)},
		"the size of its shape overflows":        {at(1<<40, 1<<40, 1, 1)},
		"begins or ends within a byte or a bloc": {{random(1, "w", F4, 2, 1), []int64{0, 0}}, {random(1, "w", F4, 2, 1), []int64{0, 1}}},
	} {
		_, err := Inspect(asPyTorch(t, pieces...))
		testkit.Fails(t, err, ErrFormat, `tensor "w"`, words)
	}
}

func TestAPickledValueIsNamed(t *testing.T) {
	dir := asPyTorch(t, at(0, 0, 1, 1))
	put(t, dir, shardName(1), []byte("PK\x03\x04\x00\x00\x08\x08 and so on"))
	_, err := Inspect(dir)
	testkit.Fails(t, err, ErrFormat, "shard-00002", "no tensor")
}

// Each tensor has a piece in every shard, and there are more shards than a load keeps open.
func TestPiecesInManyShards(t *testing.T) {
	const shards = format.HeldFiles + 3
	want, dir := []Tensor{random(1, "a", U8, 2, shards), random(2, "b", U8, 2, shards)}, t.TempDir()
	for i := range shards {
		header := fmt.Sprintf(`{"__metadata__":{"DCP_SHARDING_INFO":"{\"a\":{\"saved_offsets\":[0,%d]},\"b\":{\"saved_offsets\":[0,%[1]d]}}"},`+
			`"a":{"dtype":"U8","shape":[2,1],"data_offsets":[0,2]},"b":{"dtype":"U8","shape":[2,1],"data_offsets":[2,4]}}`, i)
		put(t, dir, shardName(i), append(raw(header, 0), want[0].Host[i], want[0].Host[shards+i], want[1].Host[i], want[1].Host[shards+i]))
	}
	eachTarget(t, func(on side) {
		if m := on.loads(dir, nil, want); len(m.Metadata) > 0 {
			on.Errorf("the metadata is %v", m.Metadata)
		}
		left := slices.Clone(want)
		for x, err := range on.tensors(on.Context(), dir, nil) {
			check(on, err)
			testkit.SameBytes(on, x.Name, bytesOf(on, x.Data), left[0].Host)
			check(on, x.Free())
			left = left[1:]
		}
		if len(left) > 0 {
			on.Errorf("%d tensors did not come", len(left))
		}
	})
}

// FuzzPlaces gives two pieces of 6 bytes any places. What loads has each of their bytes exactly once.
func FuzzPlaces(f *testing.F) {
	f.Add(`{"w":{"saved_offsets":[0,0]}}`, `{"w":{"saved_offsets":[2,0]}}`)
	f.Add(`{"w":{"saved_offsets":[0,3],"penstock_shape":[2,6]}}`, `{"w":{"saved_offsets":[0,0]}}`)
	f.Add(`{"w":{"saved_offsets":[0,9223372036854775804]}}`, `{"w":{"penstock_shape":[]}}`)
	h := hostHandle(f)
	f.Fuzz(func(t *testing.T, first, second string) {
		fsys := fstest.MapFS{}
		for rank, places := range []string{first, second} {
			header := fmt.Sprintf(`{"__metadata__":{"DCP_SHARDING_INFO":%s},"w":{"dtype":"U8","shape":[2,3],"data_offsets":[0,6]}}`, strconv.AppendQuoteToASCII(nil, places))
			fsys[shardName(rank)] = &fstest.MapFile{Data: append(raw(header, 0), "abcdefghijkl"[6*rank:][:6]...)}
		}
		m, err := LoadFS(t.Context(), h, fsys, ".", nil)
		if err != nil {
			testkit.Fails(t, err, ErrFormat)
		} else if got := slices.Sorted(slices.Values(m.Tensors[0].Host)); string(got) != "abcdefghijkl" {
			t.Errorf("the tensor is %q", m.Tensors[0].Host)
		}
	})
}

func shardName(rank int) string {
	return fmt.Sprintf("shard-%05d-model-00001-of-00001.safetensors", rank+1)
}
