//go:build !linux || !cgo || nocuda

package cuda_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/csrc/cuda"
)

func TestLoadSaysThatTheOpWasLeftOut(t *testing.T) {
	_, err := cuda.Load()
	if cuda.Built || !errors.Is(err, errors.ErrUnsupported) || !errors.Is(err, cuda.ErrBuild) || !strings.Contains(err.Error(), "nocuda") {
		t.Fatalf("Built = %v, Load: %v", cuda.Built, err)
	}
}
