package weights

import (
	"fmt"
	"runtime"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit"
)

func TestReadHeadersStopsAtTheFirstFailure(t *testing.T) {
	var reads atomic.Int64
	err := ReadHeaders(1_000_000, func(i int) error {
		reads.Add(1)
		if i < 3 {
			return nil
		}
		return fmt.Errorf("file %d", i)
	})
	if fmt.Sprint(err) != "file 3" || reads.Load() > 100 {
		t.Errorf("got %v, after %d reads", err, reads.Load())
	}
}

func TestTablesThatCannotFitAreRefused(t *testing.T) {
	testkit.Check(t, CheckRoomForTables(100_000))
	if runtime.GOOS == "linux" {
		testkit.Fails(t, CheckRoomForTables(1<<40), syscall.ENOMEM, "keeping track")
	}
}
