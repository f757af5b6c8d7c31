package weights

import (
	"testing"

	"github.com/penstock-go/penstock/aio"
)

func TestObjectsAreReadInParallel(t *testing.T) {
	var spans []span
	for object := range 6 {
		spans = append(spans, span{rows: aio.Rows{Off: 99, Size: 1 << 30, Count: 1}, object: object})
	}
	objects := map[int]bool{}
	for _, s := range newPlanner(spans, maxJobBytes, false, func(*span) bool { return true }).next() {
		objects[s.span] = true
	}
	if len(objects) != 4 {
		t.Errorf("the first request reads from objects %v", objects)
	}
}
