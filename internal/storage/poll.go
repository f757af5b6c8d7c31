package storage

import (
	"context"
	"errors"
	"math/rand/v2"
	"time"

	"github.com/penstock-go/penstock/internal/core/track"
)

// Poll calls try until it is done or fails, or ctx ends. The pause between calls is at least shortest, and grows with the time
// that has passed. So a long wait is few requests, and ends at most a few percent late.
func Poll(ctx context.Context, shortest time.Duration, try func() (done bool, err error)) error {
	for began := time.Now(); ; {
		if done, err := try(); done || err != nil {
			return err
		}
		pause := max(shortest, min(time.Since(began)/50, time.Second), time.Millisecond)
		select {
		case <-ctx.Done():
			return track.Cancelled(ctx)
		case <-time.After(pause/2 + rand.N(pause)):
		}
	}
}

// IsLocked reports whether err is a [*LockedError].
func IsLocked(err error) bool { return errors.As(err, new(*LockedError)) }

// WaitForLock takes a lock as soon as it is free.
func WaitForLock(ctx context.Context, s Store, name string, renewal time.Duration) (lock Lock, err error) {
	err = Poll(ctx, 10*time.Millisecond, func() (bool, error) {
		if lock, err = s.TryLock(ctx, name, renewal); IsLocked(err) {
			return false, nil
		}
		return true, err
	})
	return lock, err
}

// ForCleanup returns a context for removing what a save has left, which must happen even if the save was cancelled.
func ForCleanup(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), 2*time.Minute)
}
