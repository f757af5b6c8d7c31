package format

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/testkit"
)

func TestReadHeadersStopsAtTheFirstFailure(t *testing.T) {
	var reads atomic.Int64
	err := (&Model{Files: make([]*storage.Object, 1_000_000)}).ReadHeaders(func(i int) (int, error) {
		reads.Add(1)
		if i < 3 {
			return 0, nil
		}
		return 0, fmt.Errorf("file %d", i)
	})
	if fmt.Sprint(err) != "file 3" || reads.Load() > 100 {
		t.Errorf("got %v, after %d reads", err, reads.Load())
	}
}

func TestTablesThatCannotFitAreRefused(t *testing.T) {
	testkit.Check(t, CheckRoomForTables(100_000))
	if runtime.GOOS == "linux" {
		testkit.Fails(t, CheckRoomForTables(1<<40), syscall.ENOMEM, "keeping track")
		shards := &Model{Files: make([]*storage.Object, 1<<20)}
		testkit.Fails(t, shards.ReadHeaders(func(int) (int, error) { return manyTensors - 1, nil }), syscall.ENOMEM, "keeping track")
	}
}
