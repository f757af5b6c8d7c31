package load

import (
	"testing"

	"github.com/penstock-go/penstock/aio"
)

func TestFilesAreReadInParallel(t *testing.T) {
	var reads []read
	for file := range 6 {
		reads = append(reads, read{rows: aio.Rows{Off: 99, Size: 1 << 30, Count: 1}, file: file})
	}
	files := map[int]bool{}
	for _, s := range newScheduler(reads, maxJobBytes, false, func(*read) bool { return true }).next() {
		files[s.read] = true
	}
	if len(files) != 4 {
		t.Errorf("the first request reads from files %v", files)
	}
}
