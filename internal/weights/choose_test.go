package weights

import (
	"fmt"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/testkit"
)

func TestSizesWhoseSumOverflowsAreRefused(t *testing.T) {
	const size = 1 << 60
	src := &Source{}
	for i := range 16 { // whose sum wraps to 0
		src.Entries = append(src.Entries, Entry{Name: fmt.Sprint("t", i), Block: Block{1, 1}, Shape: []int64{size}, Size: size})
	}
	_, err := Load(t.Context(), target.Target{}, src, &Options{})
	testkit.Fails(t, err, syscall.ENOMEM, `"t1"`)
	err = Each(t.Context(), target.Target{}, src, &Options{}, func(Tensor, *Lease) bool { return true })
	testkit.Fails(t, err, syscall.ENOMEM, `"t1"`)
}
