package gds

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
)

func TestAnArenaServesInOrderAndForgetsWhoLeft(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const unit = 64 << 10
		a := newArena(4*unit, maxLeases)
		held, _ := a.reserveNow(2 * unit)
		ctx, cancel := context.WithCancel(t.Context())
		outcomes := make(chan error, 3)
		wait := func(ctx context.Context, n int) {
			go func() {
				_, err := a.reserve(ctx, n)
				outcomes <- err
			}()
			synctest.Wait()
		}
		wait(ctx, 4*unit)
		wait(t.Context(), 2*unit)
		wait(t.Context(), 2*unit)
		if _, passed := a.reserveNow(1); passed || len(outcomes) > 0 {
			t.Fatal("someone passed the head of the line")
		}
		cancel()
		synctest.Wait()
		if len(outcomes) != 2 || !errors.Is(errors.Join(<-outcomes, <-outcomes), context.Canceled) {
			t.Fatal("the second was not served when the first left")
		}
		a.release(held)
		if err := <-outcomes; err != nil || len(a.lent) != 2 {
			t.Errorf("the third got %v, and %v is lent", err, a.lent)
		}
	})
}
