package storage

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"
)

// A Lock is held until Unlock, or until its process ends or fails to renew it in time.
type Lock interface {
	// Check fails if the lock has expired and another process has taken it.
	Check(ctx context.Context) error
	Unlock()
}

// A LockedError says that another holds a lock.
type LockedError struct {
	Name string
	// Expiry is the time after which the lock is free if its holder has died. It is 0 if the holder is known to live.
	Expiry time.Duration
}

func (e *LockedError) Error() string { return "another process holds the lock " + e.Name }

const (
	// DefaultRenewal is the interval for a lock of which a folder has only a few.
	DefaultRenewal = 2 * time.Second
	// A lease expires when it has missed this many renewals.
	missedRenewals = 5

	leaseSuffix = ".lease"
)

// IsLease reports whether base is the name of an object that stands for a lock.
func IsLease(base string) bool { return strings.HasSuffix(base, leaseSuffix) }

// Leases implements a store's locks with empty objects, which a full disk still takes.
//
// A contender writes an object with a name of its own, and then lists the folder. If it finds no other live object of
// that lock, it holds the lock. Of two contenders, the one that lists last sees the other, so this needs no conditional
// write. The holder rewrites its object at intervals, and ages are measured by the server's clock.
type Leases struct {
	Store Store
	// Stamps lists the objects in dir whose names begin with prefix.
	Stamps func(ctx context.Context, dir, prefix string) ([]Stamp, error)
	// Pin, if set, has the kernel hold a lease object until it is closed or the process ends. See [Stamp.Pinned].
	Pin func(name string) (io.Closer, error)

	clock atomic.Pointer[serverClock]
}

// A Stamp is the state of a lease object.
type Stamp struct {
	Base     string
	Modified time.Time
	// Pinned, if set, reports whether a process on this machine pins the object. So a killed process's locks are free
	// at once, without waiting for them to expire.
	Pinned func() (pinned, sure bool)
}

// serverClock pairs one reading of the server's clock with one of ours.
type serverClock struct{ theirs, ours time.Time }

// A lease object is named lock.token.milliseconds.kind.lease.
const pinnedKind, timedKind = "pinned", "timed"

// holds returns the lock that a lease object is for, or nil if its holder is dead.
func (l *Leases) holds(s Stamp) *LockedError {
	fields := strings.Split(s.Base, ".")
	n := len(fields) - 4
	if n < 1 || !IsLease(s.Base) {
		return nil
	}
	locked := &LockedError{Name: strings.Join(fields[:n], ".")}
	if fields[n+2] == pinnedKind && s.Pinned != nil {
		if pinned, sure := s.Pinned(); pinned {
			return locked
		} else if sure {
			return nil
		}
	}
	milliseconds, _ := strconv.Atoi(fields[n+1]) // what is no number has expired
	locked.Expiry = missedRenewals * time.Duration(milliseconds) * time.Millisecond
	if clock := l.clock.Load(); clock != nil && clock.theirs.Sub(s.Modified)+time.Since(clock.ours) > locked.Expiry {
		return nil
	}
	return locked
}

// CheckUnlocked implements [Store].
func (l *Leases) CheckUnlocked(ctx context.Context, dir string, bases ...string) error {
	if len(bases) == 0 {
		return nil
	}
	prefix := bases[0] + "."
	for _, base := range bases {
		for !strings.HasPrefix(base+".", prefix) {
			prefix = prefix[:len(prefix)-1]
		}
	}
	stamps, err := l.Stamps(ctx, dir, prefix)
	for _, s := range stamps {
		if locked := l.holds(s); locked != nil && slices.Contains(bases, locked.Name) {
			return locked
		}
	}
	return err
}

// TryLock implements [Store].
func (l *Leases) TryLock(ctx context.Context, name string, renewal time.Duration) (Lock, error) {
	dir, base := path.Dir(name), path.Base(name)
	if l.clock.Load() != nil { // so that those who wait for a lock do not get in each other's way
		if err := l.CheckUnlocked(ctx, dir, base); err != nil {
			return nil, err
		}
	}
	kind := timedKind
	if l.Pin != nil {
		kind = pinnedKind
	}
	own := &lease{store: l.Store, name: fmt.Sprintf("%s.%s.%d.%s%s", name, NewID(), renewal.Milliseconds(), kind, leaseSuffix)}
	own.ctx, own.stop = context.WithCancel(context.WithoutCancel(ctx))
	err := own.write(ctx)
	if err == nil && l.Pin != nil {
		if own.pin, err = l.Pin(own.name); errors.Is(err, fs.ErrNotExist) {
			err = &LockedError{Name: base} // a contender took it for a dead process's
		}
	}
	if err == nil {
		err = l.contend(ctx, dir, base, path.Base(own.name))
	}
	if err != nil {
		own.Unlock()
		return nil, err
	}
	own.renewing.Go(func() { own.renew(renewal) })
	return own, nil
}

// contend returns nil once own is the lock's only live object. Of contenders that came together, the one with the lowest
// name looks again, as the others withdraw.
func (l *Leases) contend(ctx context.Context, dir, base, own string) error {
	const looks = 4
	for look := 1; ; look++ {
		stamps, err := l.Stamps(ctx, dir, base+".")
		if err != nil {
			return err
		}
		i := slices.IndexFunc(stamps, func(s Stamp) bool { return s.Base == own })
		if i < 0 {
			return &LockedError{Name: base}
		}
		if look == 1 {
			l.clock.Store(&serverClock{stamps[i].Modified, time.Now()})
		}
		var rival *LockedError
		lowest := true
		for _, s := range slices.Delete(stamps, i, i+1) {
			if locked := l.holds(s); locked != nil {
				rival, lowest = locked, lowest && own < s.Base
			} else if IsLease(s.Base) {
				if err := l.Store.Delete(ctx, path.Join(dir, s.Base)); err != nil {
					return err
				}
			}
		}
		switch {
		case rival == nil:
			return nil
		case !lowest || look == looks:
			return rival
		}
		time.Sleep(time.Duration(look) * time.Millisecond)
	}
}

type lease struct {
	store    Store
	name     string
	pin      io.Closer
	ctx      context.Context // ends at Unlock
	stop     context.CancelFunc
	renewing sync.WaitGroup
}

func (l *lease) write(ctx context.Context) error {
	return l.store.Put(ctx, l.name, nil, WriteOptions{Volatile: true})
}

func (l *lease) renew(interval time.Duration) {
	for ticks := time.Tick(interval); ; {
		select {
		case <-l.ctx.Done():
			return
		case <-ticks:
		}
		// Unlock waits for this, as a write that was cancelled could still land after the deletion. A request that stalls is
		// given up while there is time for another.
		ctx, stop := context.WithTimeout(context.WithoutCancel(l.ctx), 2*interval)
		if l.Check(ctx) == nil {
			_ = l.write(ctx) // the next renewal tries again
		}
		stop()
	}
}

func (l *lease) Check(ctx context.Context) error {
	_, err := l.store.Get(ctx, l.name)
	if errors.Is(err, fs.ErrNotExist) {
		return errors.New("the lock was not renewed in time, and another process has taken it")
	}
	return err
}

func (l *lease) Unlock() {
	l.stop()
	l.renewing.Wait()
	_ = l.store.Delete(context.WithoutCancel(l.ctx), l.name) // otherwise it expires
	if l.pin != nil {
		_ = l.pin.Close() // nothing was written
	}
}

// NewID returns 16 random hex digits, for names that no other save has.
func NewID() string {
	var id [8]byte
	_, _ = rand.Read(id[:]) // it cannot fail
	return fmt.Sprintf("%x", id)
}
