package safetensors

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"testing"

	"github.com/penstock-go/penstock/internal/core/crc"
	"github.com/penstock-go/penstock/internal/tensor"
	"github.com/penstock-go/penstock/internal/testkit"
)

// sampleManifest has a mesh of 4 by 3 ranks, the last of which has a second shard.
func sampleManifest(t testing.TB) *Manifest {
	m := &Manifest{Record: Record{SaveID: SaveID{Job: "0123456789abcdef", Name: "step-00000007", Save: 2, World: 12}}}
	m.Tag = m.UniqueTag()
	mesh := tensor.Entry{Info: tensor.Info{Name: "mesh", DType: tensor.U8, Shape: []int64{8, 9}}}
	for rank := range 12 {
		m.AddRank(RankGroup{Parts: 1 + rank/11, State: map[string][]byte{"seed": {byte(rank / 6)}}})
		box := tensor.Box{Start: []int64{int64(rank / 3 * 2), int64(rank % 3 * 3)}, Shape: []int64{2, 3}}
		mesh.Pieces = append(mesh.Pieces, tensor.Piece{Box: box, File: rank, Size: 6})
	}
	twin := mesh
	twin.Name = "twin"
	scalar := tensor.Entry{Info: tensor.Info{Name: "scalar", DType: tensor.U8}, Pieces: []tensor.Piece{{File: 12, Size: 1}}}
	testkit.Check(t, m.SetTensors([]tensor.Entry{mesh, twin, scalar}))
	return m
}

func TestAManifestStoresPatternsOnceAndFindsPieces(t *testing.T) {
	file, err := EncodeRecord(sampleManifest(t))
	testkit.Check(t, err)
	m, err := DecodeManifest(file)
	if testkit.Check(t, err); len(m.Ranks) != 3 || len(m.Layouts) != 2 || len(m.Layouts[0]) != 4 {
		t.Errorf("it is %s", file)
	}
	got := m.shardsWith(map[string][]tensor.Box{"twin": {{Start: []int64{3, 5}, Shape: []int64{2, 2}}}, "scalar": {{}}})
	if want := []Shard{{4, 0, 1}, {5, 0, 1}, {7, 0, 1}, {8, 0, 1}, {11, 1, 2}}; !slices.Equal(got, want) {
		t.Errorf("the shards are %v, want %v", got, want)
	}
}

// sealed gives the rest of a record a right checksum.
func sealed(rest string) []byte {
	return fmt.Appendf(nil, "%s%08x%s", recordPrefix, crc.Of([]byte(rest)), rest)
}

func TestEveryFlippedBitOfAManifestIsCaught(t *testing.T) {
	file, err := EncodeRecord(sampleManifest(t))
	testkit.Check(t, err)
	for bit := range 8 * len(file) {
		damaged := bytes.Clone(file)
		damaged[bit/8] ^= 1 << (bit % 8)
		_, err := DecodeManifest(damaged)
		testkit.Fails(t, err, tensor.ErrFormat)
	}
}

func TestALaterVersionIsNamed(t *testing.T) {
	_, err := DecodeManifest(sealed(`","rank":"of another type","version":3}`))
	testkit.Fails(t, err, errors.ErrUnsupported, "version 3")
}

func TestListRanks(t *testing.T) {
	for want, ranks := range map[string][]int{"rank 3": {3}, "ranks 1, 2, 3": {1, 2, 3}, "ranks 0, 2-7, 9": {0, 2, 3, 4, 5, 6, 7, 9}} {
		if got := ListRanks(ranks); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// FuzzManifest tries each input as it is, and behind a right checksum, which no fuzzer would find.
func FuzzManifest(f *testing.F) {
	file, err := EncodeRecord(sampleManifest(f))
	testkit.Check(f, err)
	f.Add(file[len(recordPrefix)+sumDigits:])
	f.Add([]byte(`","version":1,"job":"j","rank":0,"world":2,"state":{"a":null}}`))
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, file := range [][]byte{input, sealed(string(input))} {
			m, err := DecodeManifest(file)
			if err != nil {
				if !errors.Is(err, tensor.ErrFormat) && !errors.Is(err, errors.ErrUnsupported) {
					t.Fatalf("an error of no kind: %v", err)
				}
				continue
			}
			wanted := map[string][]tensor.Box{}
			for _, each := range m.Tensors {
				wanted[each.Name] = []tensor.Box{tensor.Whole(each.Shape)}
			}
			for _, s := range m.shardsWith(wanted) {
				if s.Rank >= m.World || !filepath.IsLocal(m.Tag.ShardName(s)) {
					t.Fatalf("it names the shard %s", m.Tag.ShardName(s))
				}
			}
		}
	})
}
