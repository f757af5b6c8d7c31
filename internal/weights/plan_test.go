package weights

import (
	"testing"

	"github.com/penstock-go/penstock/aio"
)

func TestObjectsAreReadInParallel(t *testing.T) {
	var wants []want
	for object := range 6 {
		wants = append(wants, want{rows: aio.Rows{Off: 99, Size: 1 << 30, Count: 1}, object: object})
	}
	objects := map[int]bool{}
	for _, p := range newPlanner(wants, maxJobBytes, parallelObjects, func(int) bool { return true }).next() {
		objects[p.want] = true
	}
	if len(objects) != 4 {
		t.Errorf("the first request reads from objects %v", objects)
	}
}
