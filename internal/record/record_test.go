package record

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"testing"

	"github.com/penstock-go/penstock/internal/core/crc"
	"github.com/penstock-go/penstock/internal/testkit"
)

var sample = Record{Version: Version, Job: "0123456789abcdef", Name: "step-00000007", Save: 2, Rank: 1, World: 3, Replicated: []string{"norm"}, State: map[string][]byte{"seed": {0, 255}}}

// sealed gives the rest of a record a right checksum.
func sealed(rest string) []byte {
	return fmt.Appendf(nil, "%s%08x%s", prefix, crc.Of([]byte(rest)), rest)
}

func TestEveryFlippedBitIsCaught(t *testing.T) {
	file, err := sample.Encode()
	testkit.Check(t, err)
	if got, err := Decode(file); err != nil || !reflect.DeepEqual(*got, sample) {
		t.Fatalf("got %+v, %v", got, err)
	}
	for bit := range 8 * len(file) {
		damaged := bytes.Clone(file)
		damaged[bit/8] ^= 1 << (bit % 8)
		_, err := Decode(damaged)
		testkit.Fails(t, err, ErrDamaged)
	}
}

func TestALaterVersionIsNamed(t *testing.T) {
	_, err := Decode(sealed(`","rank":"of another type","version":2}`))
	testkit.Fails(t, err, errors.ErrUnsupported, "version 2")
}

func TestListRanks(t *testing.T) {
	for want, ranks := range map[string][]int{"rank 3": {3}, "ranks 1, 2, 3": {1, 2, 3}, "ranks 0, 2-7, 9": {0, 2, 3, 4, 5, 6, 7, 9}} {
		if got := ListRanks(ranks); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

// FuzzDecode tries each input as it is, and behind a right checksum, which no fuzzer would find.
func FuzzDecode(f *testing.F) {
	file, err := sample.Encode()
	testkit.Check(f, err)
	f.Add(file)
	f.Add(file[len(prefix)+sumDigits:])
	f.Add([]byte(`","version":1,"job":"j","rank":9223372036854775807,"world":-1,"state":{"a":null}}`))
	f.Fuzz(func(t *testing.T, input []byte) {
		for _, file := range [][]byte{input, sealed(string(input))} {
			r, err := Decode(file)
			if err != nil {
				if !errors.Is(err, ErrDamaged) && !errors.Is(err, errors.ErrUnsupported) {
					t.Fatalf("an error of no kind: %v", err)
				}
				continue
			}
			again, err := r.Encode()
			testkit.Check(t, err)
			back, err := Decode(again)
			testkit.Check(t, err)
			if back.Mark() != r.Mark() || len(back.State) != len(r.State) || r.Rank < 0 || r.Rank >= r.World || r.World > MaxWorld {
				t.Fatalf("%+v came back as %+v", r, back)
			}
		}
	})
}
