package measure

import (
	"context"
	"testing"
	"time"
)

func TestOneStallDoesNotChooseTheShape(t *testing.T) {
	c, fastest, stalled := newDiskCeiling(3<<30), diskShapes[2], false
	c.pass = func(_ context.Context, shape Shape, _, _ int64) (time.Duration, error) {
		switch {
		case shape != fastest:
			return 500 * time.Millisecond, nil
		case !stalled:
			stalled = true
			return time.Second, nil
		}
		return 400 * time.Millisecond, nil
	}
	if _, err := c.Run(t.Context()); err != nil || c.Shape() != fastest {
		t.Errorf("chose %s (%v), want %s", c.Shape(), err, fastest)
	}
}
