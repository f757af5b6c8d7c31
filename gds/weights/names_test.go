//go:build linux

package weights_test

import (
	"io/fs"
	"testing"

	"github.com/penstock-go/penstock/gds/weights"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/handles"
)

func TestNamesChooseTensorsWithoutVisitingTheOthers(t *testing.T) {
	a, b, c := random(1, "a", 8), random(2, "b", 8), random(3, "c", 8)
	name, h := saved(t, a, b, c), handles.Host(t)
	var asked string
	m, err := weights.Load(t.Context(), h, name, &weights.LoadOptions{
		Names:  []string{"c", "a", "c"},
		Filter: func(t weights.Info) bool { asked += t.Name; return true },
	})
	check(t, err)
	if asked != "ac" || len(m.Tensors) != 2 {
		t.Fatalf("Filter was asked about %q, and %d tensors were loaded", asked, len(m.Tensors))
	}
	testkit.SameBytes(t, "c", m.Tensor("c").Host, c.Host)

	m, err = weights.Load(t.Context(), h, name, &weights.LoadOptions{Names: []string{}})
	if check(t, err); len(m.Tensors) != 0 {
		t.Errorf("an empty list loaded %d tensors", len(m.Tensors))
	}
	_, err = weights.Load(t.Context(), h, name, &weights.LoadOptions{Names: []string{"a", "d"}})
	testkit.Fails(t, err, fs.ErrNotExist, `no tensor "d"`)
}
