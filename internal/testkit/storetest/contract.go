package storetest

import (
	"context"
	"errors"
	"io/fs"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/testkit"
)

// A Subject is a kind of store.
type Subject struct {
	// New returns two clients of one empty store.
	New func(t *testing.T) (a, b storage.Store)
	// IgnoresConditions says that IfAbsent has no effect.
	IgnoresConditions bool
	// LargeBytes is a size that makes the store write in parts. It is 1 MiB by default.
	LargeBytes int
}

var check = testkit.Check

var plain storage.WriteOptions

// Contract checks what the documentation of [storage.Store] promises.
func Contract(t *testing.T, subject Subject) {
	for name, test := range map[string]func(*testing.T, Subject, storage.Store, storage.Store){
		"small objects": smallObjects, "drafts": drafts, "dead drafts": deadDrafts, "conditions": conditions, "locks": locks, "expiry": expiry,
	} {
		t.Run(name, func(t *testing.T) {
			a, b := subject.New(t)
			t.Cleanup(a.CloseIdle)
			t.Cleanup(b.CloseIdle)
			test(t, subject, a, b)
		})
	}
}

func holds(t *testing.T, s storage.Store, name string, want []byte) {
	t.Helper()
	got, err := s.Get(t.Context(), name)
	check(t, err)
	testkit.SameBytes(t, name, got, want)
	has(t, s, name, true)
}

func has(t *testing.T, s storage.Store, name string, want bool) {
	t.Helper()
	if got, err := s.Has(t.Context(), name); got != want || err != nil {
		t.Fatalf("Has(%q) is %v, %v", name, got, err)
	}
}

func lacks(t *testing.T, s storage.Store, name string) {
	t.Helper()
	has(t, s, name, false)
	_, err := s.Get(t.Context(), name)
	testkit.Fails(t, err, fs.ErrNotExist)
}

func lists(t *testing.T, s storage.Store, dir string, want ...storage.Item) {
	t.Helper()
	got, err := s.List(t.Context(), dir)
	if check(t, err); !slices.Equal(got, want) {
		t.Fatalf("%s lists %+v, want %+v", dir, got, want)
	}
}

// The other client looks before each change too, so that a cache of its would show.
func smallObjects(t *testing.T, _ Subject, a, b storage.Store) {
	ctx := t.Context()
	lacks(t, b, "d/e/x y+é")
	lists(t, b, "d")
	for _, opts := range []storage.WriteOptions{plain, {Volatile: true}} {
		for _, data := range [][]byte{[]byte("first"), {}, []byte("2nd")} {
			check(t, a.Put(ctx, "d/e/x y+é", data, opts))
			holds(t, b, "d/e/x y+é", data)
		}
	}
	check(t, a.Put(ctx, "d/a", nil, plain))
	lists(t, b, "d", storage.Item{Name: "a"}, storage.Item{Name: "e", Kind: storage.KindFolder})
	in, root := b.Files(ctx)
	if got, err := in.ReadFile(in.Join(root, "d/e/x y+é"), 9); string(got) != "2nd" {
		t.Errorf("the loader reads %q, %v", got, err)
	}
	check(t, errors.Join(a.Delete(ctx, "d/a", "absent"), a.DeleteFolder(ctx, "d/e")))
	lacks(t, b, "d/a")
	holds(t, b, "d/e/x y+é", []byte("2nd"))
	check(t, errors.Join(b.Delete(ctx, "d/e/x y+é"), b.DeleteFolder(ctx, "d/e"), b.DeleteFolder(ctx, "d")))
	check(t, errors.Join(b.Sync(ctx, "."), b.Sync(ctx, "d")))
	lists(t, a, "d/e")
}

func fill(t *testing.T, d storage.Draft, data []byte) {
	t.Helper()
	const step = 300_001
	for _, i := range rand.New(rand.NewPCG(1, 2)).Perm((len(data) + step - 1) / step) {
		_, err := d.WriteAt(data[i*step:min((i+1)*step, len(data))], int64(i*step))
		check(t, err)
	}
}

func drafts(t *testing.T, subject Subject, a, b storage.Store) {
	for _, size := range []int{0, 5, max(subject.LargeBytes, 1<<20) + 3} {
		check(t, a.Put(t.Context(), "x", []byte("old"), plain))
		data := testkit.Random(uint64(size), size)
		for _, publish := range []bool{false, true} {
			ctx, cancel := context.WithCancel(t.Context())
			d, err := a.Create(ctx, "x", int64(size), plain)
			check(t, err)
			fill(t, d, data)
			holds(t, b, "x", []byte("old"))
			if publish {
				check(t, d.Publish())
			}
			if cancel(); !publish {
				check(t, d.Abort())
			}
			lists(t, b, ".", storage.Item{Name: "x"})
		}
		holds(t, b, "x", data)
	}
}

func deadDrafts(t *testing.T, subject Subject, a, b storage.Store) {
	data := testkit.Random(1, max(subject.LargeBytes, 1<<20))
	d, err := a.Create(t.Context(), "d/x", int64(len(data)), plain)
	check(t, err)
	fill(t, d, data)
	listing, err := b.List(t.Context(), "d")
	if check(t, err); len(listing) != 1 || listing[0].DraftOf != "x" {
		t.Fatalf("the folder lists %+v", listing)
	}
	check(t, b.Delete(t.Context(), "d/"+listing[0].Name))
	if err := d.Publish(); err == nil {
		t.Error("a draft was published after another client had deleted it")
	}
	lacks(t, b, "d/x")
}

func conditions(t *testing.T, subject Subject, a, b storage.Store) {
	ifAbsent := storage.WriteOptions{IfAbsent: true}
	check(t, a.Put(t.Context(), "x", []byte("first"), ifAbsent))
	if !subject.IgnoresConditions {
		testkit.Fails(t, b.Put(t.Context(), "x", []byte("other"), ifAbsent), fs.ErrExist)
	}
	holds(t, b, "x", []byte("first"))
	lists(t, b, ".", storage.Item{Name: "x"})
}

func locks(t *testing.T, _ Subject, a, b storage.Store) {
	ctx := t.Context()
	held, err := a.TryLock(ctx, "d/rank-1", time.Minute)
	check(t, err)
	if _, err := b.TryLock(ctx, "d/rank-1", time.Minute); !storage.IsLocked(err) {
		t.Fatalf("the second contender got %v", err)
	}
	check(t, errors.Join(b.CheckUnlocked(ctx, "d", "rank-10", "rank"), held.Check(ctx)))
	if err := b.CheckUnlocked(ctx, "d", "rank-0", "rank-1"); !storage.IsLocked(err) {
		t.Fatalf("the lock looks free: %v", err)
	}
	held.Unlock()
	check(t, b.CheckUnlocked(ctx, "d", "rank-1"))

	var inside atomic.Int32
	var contenders sync.WaitGroup
	for _, s := range []storage.Store{a, b, a, b} {
		contenders.Go(func() {
			for range 3 {
				lock, err := storage.WaitForLock(ctx, s, "d/one", time.Minute)
				if err != nil {
					t.Error(err)
					return
				}
				if inside.Add(1) > 1 {
					t.Error("two hold the lock")
				}
				time.Sleep(2 * time.Millisecond)
				inside.Add(-1)
				lock.Unlock()
			}
		})
	}
	contenders.Wait()
	lists(t, a, "d")
}

// A process that was killed on another machine leaves a lease that nothing renews.
func expiry(t *testing.T, _ Subject, a, b storage.Store) {
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	check(t, a.Put(ctx, "x.0123456789abcdef.20.timed.lease", nil, plain))
	lock, err := storage.WaitForLock(ctx, b, "x", time.Minute)
	check(t, err)
	lock.Unlock()
	lists(t, a, ".")
}
