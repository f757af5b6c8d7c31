//go:build linux

package safetensors

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"path/filepath"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
)

// storedSums has, for each release that saved a folder of samples, the start of each tensor's SHA-256.
var storedSums = map[string]map[string]string{
	"fa1915d": {"a": "5cc7f71eb464de4b", "b": "9dc50ad3885377d1", "c": "e7fdfe48bb37ea91"},
	"57e776a": {"rows": "b4a4e5d6560fa3e9", "columns": "27b067c0f7fb8a74", "replicated": "e79125d9e05a9da2"},
}

func TestWhatReleasesStoredStillLoads(t *testing.T) {
	dir := testkit.Stored(t)
	inputs, err := filepath.Glob(filepath.Join(dir, "*", "*"))
	if len(inputs) == 0 {
		t.Fatalf("%s holds no release's samples: %v", dir, err)
	}
	for _, input := range inputs {
		release := filepath.Base(filepath.Dir(input))
		t.Run(release+"/"+filepath.Base(input), func(t *testing.T) {
			t.Run("host", func(t *testing.T) { loadsWithSums(t, hostHandle(t), input, storedSums[release]) })
			t.Run("gpu", func(t *testing.T) { loadsWithSums(t, gpuHandle(t), input, storedSums[release]) })
		})
	}
}

func loadsWithSums[H Handle](t *testing.T, h H, input string, want map[string]string) {
	m, err := Load(t.Context(), h, input, nil)
	check(t, err)
	got := map[string]string{}
	for _, tensor := range m.Tensors {
		got[tensor.Name] = fmt.Sprintf("%.8x", sha256.Sum256(bytesOf(t, tensor.Data)))
	}
	check(t, m.Free())
	if !maps.Equal(got, want) {
		t.Errorf("the tensors' sums are %v, and storedSums has %v", got, want)
	}
}
