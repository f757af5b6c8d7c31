package cufile

import (
	"testing"
	"testing/synctest"

	"github.com/penstock-go/penstock/internal/testkit"
)

func TestAClaimWaitsOnlyForItsOwnBlocks(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		release, err := claimBlocks([]fileBlock{{index: 0}, {index: 1}}, nil)
		testkit.Check(t, err)
		granted := make(chan int64, 2)
		for _, index := range []int64{1, 2} {
			go func() {
				release, err := claimBlocks([]fileBlock{{index: index}}, nil)
				testkit.Check(t, err)
				release()
				granted <- index
			}()
		}
		if synctest.Wait(); len(granted) != 1 || <-granted != 2 {
			t.Error("block 1 was claimed twice at once, or block 2 had to wait")
		}
		release()
		if synctest.Wait(); len(granted) != 1 {
			t.Error("the write that waited did not go on")
		}
	})
}
