//go:build linux

package safetensors

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// The sums are of what commit 57e776a writes for these calls with Checksums set, with the shards' random digits taken out.
func TestSaveWritesWhatTheReleaseWrote(t *testing.T) {
	tensors := append(byteTensors(1, 70*kib+1, 0, 3), random(2, "<wide>", F32, 3, 5), random(3, "scalar", BF16))
	digits := regexp.MustCompile(`penstock-[0-9a-f]{16}`)
	for _, c := range []struct {
		base string
		opts *SaveOptions
		want string
	}{
		{"a.safetensors", nil, "f16bbd2aeabe6fa8"}, // for which it was given "format": "pt", today's default
		{"a.safetensors", &SaveOptions{Metadata: map[string]string{"z": "é", "a": "\"&"}}, "12349c93f127f5d3"},
		{"", nil, "6eef27eb42f63688"},
		{"", &SaveOptions{MaxShardBytes: 60}, "4dfee4b9920b463f"},
	} {
		eachTarget(t, func(on side) {
			dir, sum := on.TempDir(), sha256.New()
			check(on, on.startSave(on.Context(), filepath.Join(dir, c.base), on.placed(tensors, 2), c.opts).Wait())
			for _, base := range names(on, dir) {
				file, err := os.ReadFile(filepath.Join(dir, base))
				check(on, err)
				sum.Write(digits.ReplaceAll(append([]byte(base), file...), nil))
			}
			if got := fmt.Sprintf("%.8x", sum.Sum(nil)); got != c.want {
				on.Errorf("the sum is %s, want %s", got, c.want)
			}
		})
	}
}
