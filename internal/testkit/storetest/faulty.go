// Package storetest has the contract suite of a [storage.Store], and a wrapper that injects faults into one. Only tests
// import it.
package storetest

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/internal/storage"
)

// An Op is one call of a store.
type Op struct {
	Kind Kind
	Name string
}

// A Kind is a method of a store, or of a draft.
type Kind string

// The kinds. A Delete of several names is one Op for each.
const (
	Create  Kind = "create"
	Publish Kind = "publish"
	Put     Kind = "put"
	Delete  Kind = "delete"
	Sync    Kind = "sync"
	Get     Kind = "get"
	List    Kind = "list"
	Lock    Kind = "lock"
)

// Changes reports whether the call changes what the store holds.
func (o Op) Changes() bool {
	return o.Kind == Create || o.Kind == Publish || o.Kind == Put || o.Kind == Delete
}

// ErrKilled is what a hook returns to stop the process that uses the store: every later call fails, its drafts stay where they are, and its
// locks become free.
var ErrKilled = errors.New("the process was killed")

// A Faulty is a store whose calls can be watched, held up or failed. It stands for one process.
type Faulty struct {
	storage.Store
	// Before, if set, can fail a call before it has any effect. After can fail one that has had its effect, as when the
	// answer is lost.
	Before, After func(Op) error

	killed atomic.Bool
	// busy is held by every call, so that the locks of a killed process stay taken until its last call has ended.
	busy  sync.RWMutex
	mu    sync.Mutex
	locks []storage.Lock
}

// Kill does what [ErrKilled] does.
func (f *Faulty) Kill() {
	f.killed.Store(true)
	f.busy.Lock()
	defer f.busy.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, lock := range f.locks {
		lock.Unlock()
	}
	f.locks = nil
}

// Killed reports whether the process has been killed.
func (f *Faulty) Killed() bool { return f.killed.Load() }

func (f *Faulty) ask(hook func(Op) error, op Op) (err error) {
	if hook != nil && !f.Killed() {
		err = hook(op)
	}
	if errors.Is(err, ErrKilled) {
		f.Kill()
	}
	return err
}

func (f *Faulty) do(op Op, call func() error) error {
	if err := f.ask(f.Before, op); err != nil {
		return err
	}
	f.busy.RLock()
	err := ErrKilled
	if !f.Killed() {
		err = call()
	}
	f.busy.RUnlock()
	if err != nil {
		return err
	}
	return f.ask(f.After, op)
}

// Create implements [storage.Store].
func (f *Faulty) Create(ctx context.Context, name string, size int64, opts storage.WriteOptions) (storage.Draft, error) {
	d := &faultyDraft{store: f, name: name}
	err := f.do(Op{Create, name}, func() (err error) {
		d.Draft, err = f.Store.Create(ctx, name, size, opts)
		return err
	})
	if err != nil && d.Draft != nil {
		_ = d.Abort() // err is the failure that counts
	}
	if err != nil {
		return nil, err
	}
	return d, nil
}

type faultyDraft struct {
	storage.Draft
	store *Faulty
	name  string
}

func (d *faultyDraft) Publish() error {
	var tried bool
	err := d.store.do(Op{Publish, d.name}, func() error {
		tried = true
		return d.Draft.Publish()
	})
	if !tried {
		_ = d.Abort() // err is the failure that counts
	}
	return err
}

func (d *faultyDraft) Abort() error {
	switch {
	case !d.store.Killed():
		return d.Draft.Abort()
	case d.File() != nil:
		return d.File().Close()
	}
	return nil
}

// Put implements [storage.Store].
func (f *Faulty) Put(ctx context.Context, name string, data []byte, opts storage.WriteOptions) error {
	return f.do(Op{Put, name}, func() error { return f.Store.Put(ctx, name, data, opts) })
}

// Has implements [storage.Store]. Its kind is Get.
func (f *Faulty) Has(ctx context.Context, name string) (exists bool, err error) {
	err = f.do(Op{Get, name}, func() (err error) {
		exists, err = f.Store.Has(ctx, name)
		return err
	})
	return exists && err == nil, err
}

// Get implements [storage.Store].
func (f *Faulty) Get(ctx context.Context, name string) (data []byte, err error) {
	err = f.do(Op{Get, name}, func() (err error) {
		data, err = f.Store.Get(ctx, name)
		return err
	})
	return data, err
}

// List implements [storage.Store].
func (f *Faulty) List(ctx context.Context, dir string) (items []storage.Item, err error) {
	err = f.do(Op{List, dir}, func() (err error) {
		items, err = f.Store.List(ctx, dir)
		return err
	})
	return items, err
}

// Delete implements [storage.Store].
func (f *Faulty) Delete(ctx context.Context, names ...string) error {
	for _, name := range names {
		if err := f.do(Op{Delete, name}, func() error { return f.Store.Delete(ctx, name) }); err != nil {
			return err
		}
	}
	return nil
}

// DeleteFolder implements [storage.Store].
func (f *Faulty) DeleteFolder(ctx context.Context, dir string) error {
	return f.do(Op{Delete, dir}, func() error { return f.Store.DeleteFolder(ctx, dir) })
}

// Sync implements [storage.Store].
func (f *Faulty) Sync(ctx context.Context, dir string) error {
	return f.do(Op{Sync, dir}, func() error { return f.Store.Sync(ctx, dir) })
}

// TryLock implements [storage.Store].
func (f *Faulty) TryLock(ctx context.Context, name string, renewal time.Duration) (storage.Lock, error) {
	l := &onceLock{}
	err := f.do(Op{Lock, name}, func() (err error) {
		if l.Lock, err = f.Store.TryLock(ctx, name, renewal); err == nil {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.locks = append(f.locks, l)
		}
		return err
	})
	if err != nil && l.Lock != nil {
		l.Unlock()
	}
	if err != nil {
		return nil, err
	}
	return l, nil
}

// A onceLock can be unlocked by its holder after a kill has done so.
type onceLock struct {
	storage.Lock
	once sync.Once
}

func (l *onceLock) Unlock() { l.once.Do(l.Lock.Unlock) }
