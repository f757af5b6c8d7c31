//go:build linux

package safetensors

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"os"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/penstock-go/penstock/internal/testkit"
)

const (
	block        = 64 * kib
	dataAlign    = 4096
	headerSumKey = "penstock.crc32c.header"
	blockSumsKey = "penstock.crc32c.blocks"
)

// summed saves tensors with checksums, and returns the file's name and content.
func (on side) summed(tensors []Tensor) (string, []byte) {
	name := on.TempDir() + "/a.safetensors"
	check(on, on.startSave(on.Context(), name, on.placed(tensors, 2), &SaveOptions{Metadata: map[string]string{"a": "<b>"}}).Wait())
	file, err := os.ReadFile(name)
	check(on, err)
	return name, file
}

func flipped(file []byte, bit int) []byte {
	file = bytes.Clone(file)
	file[bit/8] ^= 1 << (bit % 8)
	return file
}

// This follows docs/checkpoint-format.md, and shares no code with the package.
func TestChecksumsAreAsDocumented(t *testing.T) {
	want := byteTensors(1, 5*mib+3, 0, block, 1, 2*mib, 70*kib, 9, 9)
	castagnoli := crc32.MakeTable(crc32.Castagnoli)
	var table []byte
	for _, x := range want {
		for part := range slices.Chunk(x.Host, 65536) {
			table = binary.LittleEndian.AppendUint32(table, crc32.Checksum(part, castagnoli))
		}
	}
	eachTarget(t, func(on side) {
		name, file := on.summed(want)
		text := file[8:][:binary.LittleEndian.Uint64(file)]
		rest, ok := bytes.CutPrefix(text, []byte(`{"__metadata__":{"penstock.crc32c.header":"`))
		if !ok || string(rest[:8]) != fmt.Sprintf("%08x", crc32.Checksum(rest[8:], castagnoli)) {
			on.Errorf("the header starts %.70s", text)
		}
		var header struct {
			Metadata map[string]string `json:"__metadata__"`
		}
		check(on, json.Unmarshal(text, &header))
		if got := header.Metadata["penstock.crc32c.blocks"]; got != "1:65536:"+base64.StdEncoding.EncodeToString(table) {
			on.Errorf("the table is %s", got)
		}
		if m := on.loads(name, nil, want); m.Unverified != 0 || len(m.Metadata) != 1 {
			on.Errorf("%d bytes are unverified, and the metadata is %v", m.Unverified, m.Metadata)
		}
	})
}

func TestEveryFlippedBitOfAHeaderIsCaught(t *testing.T) {
	_, file := side{T: t, host: hostHandle(t)}.summed(byteTensors(1, 3, 2))
	for bit := range 8 * dataAlign {
		if inPadding := bit > 8*400 && bit < 8*(dataAlign-2); inPadding && bit%97 != 0 {
			continue
		}
		if _, err := InspectFS(t.Context(), fstest.MapFS{"a": {Data: flipped(file, bit)}}, "a"); !errors.Is(err, ErrFormat) {
			t.Fatalf("bit %d of byte %d: %v", bit%8, bit/8, err)
		}
	}
}

func TestDamageIsNamed(t *testing.T) {
	want := byteTensors(1, 10, 3*mib+5, 10)
	eachTarget(t, func(on side) {
		_, file := on.summed(want)
		for _, at := range []int{0, block - 1, 2 * mib, 3*mib + 4} {
			damaged := flipped(file, 8*(dataAlign+10+at))
			name := put(on, on.TempDir(), "a.safetensors", damaged)
			words := []string{"a.safetensors", `tensor "t1"`, fmt.Sprint("offset ", dataAlign+10+at/block*block)}
			_, err := on.tryLoad(on.Context(), name, &LoadOptions{OnTensor: func(x Tensor) error {
				if x.Name == "t1" {
					on.Error("the damaged tensor was handed over")
				}
				return nil
			}})
			testkit.Fails(on, err, ErrChecksum, words...)
			_, err = on.tryLoadFS(fstest.MapFS{"a.safetensors": {Data: damaged}}, ".", nil)
			testkit.Fails(on, err, ErrChecksum, words...)
			for x, each := range on.tensors(on.Context(), name, nil) {
				if err = each; err == nil {
					check(on, x.Free())
				}
			}
			testkit.Fails(on, err, ErrChecksum, words...)

			on.loads(name, &LoadOptions{Filter: func(x Info) bool { return x.Name != "t1" }, Verify: VerifyAll}, []Tensor{want[0], want[2]})
			asItIs := slices.Clone(want)
			asItIs[1].Host = flipped(want[1].Host, 8*at)
			var told []string
			on.loads(name, &LoadOptions{OnDamage: func(x Info, _ error) error { told = append(told, x.Name); return nil }}, asItIs)
			if m := on.loads(name, &LoadOptions{Verify: VerifyNone}, asItIs); m.Unverified != 3*mib+25 || !slices.Equal(told, []string{"t1"}) {
				on.Errorf("%d bytes are unverified; OnDamage was told of %q", m.Unverified, told)
			}
		}
	})
}

func TestFilesWithoutChecksums(t *testing.T) {
	on, want := side{T: t, host: hostHandle(t)}, byteTensors(1, 3)
	// What another program writes when it changes the tensors and keeps the metadata.
	stale := `{"__metadata__":{"` + headerSumKey + `":"00000000","` + blockSumsKey + `":"1:65536:AAAAAA=="},"t0":{"dtype":"U8","shape":[3],"data_offsets":[0,3]}}`
	for _, name := range []string{oneFile(t, want), testkit.File(t, append(raw(stale, 0), want[0].Host...))} {
		contents, err := Inspect(name)
		check(t, err)
		if m := on.loads(name, nil, want); m.Unverified != 3 || contents.Checksums || len(m.Metadata) > 0 {
			t.Errorf("%d bytes are unverified; the contents are %+v", m.Unverified, contents)
		}
		_, err = on.tryLoad(t.Context(), name, &LoadOptions{Verify: VerifyAll})
		testkit.Fails(t, err, fs.ErrInvalid, `"t0"`, "no checksums")
	}
	testkit.Fails(t, Save(t.Context(), on.host, t.TempDir(), nil, &SaveOptions{Metadata: map[string]string{headerSumKey: ""}}), fs.ErrInvalid, "reserved")
}
