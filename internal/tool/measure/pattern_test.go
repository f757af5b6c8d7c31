package measure

import (
	"bytes"
	"compress/flate"
	"math/rand/v2"
	"strings"
	"testing"
)

func filled(p Pattern, n int) []byte {
	buf := make([]byte, n)
	p.Fill(buf, 0)
	return buf
}

func TestAnyPartAgreesWithTheWhole(t *testing.T) {
	whole := filled(7, 200)
	random := rand.New(rand.NewPCG(1, 2))
	for range 500 {
		off, n := random.IntN(100), random.IntN(30)
		part := make([]byte, n)
		Pattern(7).Fill(part, int64(off))
		if !bytes.Equal(part, whole[off:off+n]) {
			t.Fatalf("%d bytes at %d differ from the same bytes of one long fill", n, off)
		}
	}
}

func TestVerify(t *testing.T) {
	const size, block = 1<<20 + 3, 4096
	for name, tc := range map[string]struct {
		damage func([]byte)
		want   string
	}{
		"last bit":        {func(b []byte) { b[size-1] ^= 1 }, "byte 1048578 "},
		"misplaced block": {func(b []byte) { copy(b[block:2*block], b) }, "byte 4096 "},
		"other seed":      {func(b []byte) { Pattern(8).Fill(b, 0) }, "wrong data"},
	} {
		buf := filled(7, size)
		if err := Pattern(7).Verify(t.Context(), buf[5:], 5); err != nil {
			t.Fatalf("before the damage: %v", err)
		}
		tc.damage(buf)
		if err := Pattern(7).Verify(t.Context(), buf[5:], 5); err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("%s: got %v, want %q", name, err, tc.want)
		}
	}
}

func TestPatternDoesNotCompress(t *testing.T) {
	const size = 256 << 10
	var packed bytes.Buffer
	w, _ := flate.NewWriter(&packed, flate.DefaultCompression)
	_, _ = w.Write(filled(0, size))
	if err := w.Close(); err != nil || packed.Len() < size {
		t.Fatalf("%d bytes pack to %d (%v)", size, packed.Len(), err)
	}
}
