package pickle

import (
	"errors"
	"reflect"
	"runtime"
	"strings"
	"testing"
)

func of(kind Kind, items ...Value) *Container { return &Container{kind, items} }

var samples = map[string]Value{
	"\x80\x02J\xfe\xff\xff\xff.":          Int(-2),
	"M\xff\xff.":                          Int(65535),
	"\x8a\x00.":                           Int(0),
	"\x8a\x02\x00\x80.":                   Int(-32768),
	"\x8a\x05\x00\x00\x00\x00\x01.":       Int(1 << 32),
	"\x8a\x09123456789.":                  Opaque("int"),
	"G?\xf8\x00\x00\x00\x00\x00\x00.":     Float(1.5),
	"\x8c\x01a\x94h\x00\x86.":             of(Tuple, String("a"), String("a")),
	"](N\x88eC\x01xa.":                    of(List, None, Bool(true), Opaque("bytes")),
	"\x8f(K\x01\x90.":                     of(Set, Int(1)),
	"cos\nsystem\nU\x02ls\x85R.":          &Object{Class: "os.system", Args: []Value{String("ls")}},
	"\x8c\x01m\x8c\x01C\x93)}\x92K\x07b.": &Object{Class: "m.C", State: Int(7)},
	"cm\nC\n)\x81K\x01K\x02s.":            &Object{Class: "m.C"},
	"K\x01Q.":                             Persistent{Int(1)},

	"ccollections\nOrderedDict\n)RK\x01K\x02s}b.": of(Dict, Int(1), Int(2)),
}

func TestValuesAndTheirTruncations(t *testing.T) {
	for text, want := range samples {
		if got, err := Parse(text, 1<<20); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %#v, %v, want %#v", text, got, err, want)
		}
		for n := range len(text) {
			if got, err := Parse(text[:n], 1<<20); err == nil {
				t.Errorf("%q gives %#v", text[:n], got)
			}
		}
	}
}

func TestMalformed(t *testing.T) {
	for text, cause := range map[string]string{
		".": "not given", "N(.": "not given", "Nt.": "not begun", "h\x00.": "not defined", "Nq\x01h\x00.": "not defined",
		"}(Nu.": "1 items", ")Na.": "to a tuple", "NNa.": "has none", "NNR.": "not a tuple", "NN\x93.": "name of a class",
		"\x80\x06N.": "protocol 6", "(ios\nsystem\n.": "opcode 0x69", "\x8d\xff\xff\xff\xff\xff\xff\xff\xff.": "too early",
	} {
		if _, err := Parse(text, 1<<20); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gives %v, want %q", text, err, cause)
		}
	}
}

// The bound is on all that is allocated, with the garbage of growing slices.
func TestMemoryIsBounded(t *testing.T) {
	const limit = 2 << 20
	for _, unit := range []string{"N", "(", "}", "N\x94", "Na", "\x85", "Q", "M\xff\xff", "ca\nb\n", "h\x00h\x00\x93", "h\x00)R", "r\xff\xff\xff\xff"} {
		text := "U\x01a\x94]" + strings.Repeat(unit, limit) + "."
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		_, err := Parse(text, limit)
		runtime.ReadMemStats(&after)
		if used := after.TotalAlloc - before.TotalAlloc; !errors.Is(err, ErrTooLarge) || used > 4*limit {
			t.Errorf("repeats of %q allocate %d bytes, and give %v", unit, used, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range samples {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if v, err := Parse(text, 1<<20); (v == nil) == (err == nil) {
			t.Fatalf("got %v and %v", v, err)
		}
	})
}
