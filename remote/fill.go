package remote

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/gofrs/flock"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/remote/internal/store"
)

// A fill writes the bytes of one blob to the cache as they pass, in whatever order. A goroutine hashes them as far as
// there is no gap, so that little is left to do when the last have come.
type fill struct {
	cache  *hubCache
	hash   contentHash
	object *store.Object
	lock   *flock.Flock
	draft  *os.File
	opened atomic.Bool

	mu      sync.Mutex
	names   []string // that the blob has in the snapshot
	written []stretch
	running bool      // the goroutine has sum and hashed meanwhile
	idle    sync.Cond // signals its end
	sum     hash.Hash
	hashed  int64
	ended   bool // the blob is in the cache, or has been given up
	err     error
}

// A stretch is the bytes from start up to end. Those of a fill are in order, and never touch.
type stretch struct{ start, end int64 }

// fill returns a node whose reads fill the cache, unless another process is doing that.
func (c *hubCache) fill(name string, hash contentHash, object *store.Object) (*store.Node, error) {
	if !hash.valid() {
		return nil, cacheError(errors.New("the Hub gives no SHA-256 or Git id for the file, so it could not be checked"))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	node := store.NodeOf(name, object)
	f := c.fills[hash]
	if f == nil {
		f = &fill{cache: c, hash: hash, object: object, sum: hash.begin(object.Size())}
		f.idle.L = &f.mu
		if ours, err := f.begin(); !ours {
			return node, cacheError(err)
		}
		if c.fills == nil {
			c.fills = map[contentHash]*fill{}
		}
		c.fills[hash] = f
	}
	node.OnOpen = func() aio.StreamingSource { return f.open() }
	return node, f.addName(name)
}

// begin takes Python's lock. Whoever holds it may have the draft, which a killed process may have left.
func (f *fill) begin() (ours bool, err error) {
	locks := filepath.Join(f.cache.dir, ".locks", f.cache.repo.cacheFolder())
	if err := errors.Join(os.MkdirAll(locks, 0o777), os.MkdirAll(f.cache.path("blobs"), 0o777)); err != nil {
		return false, err
	}
	f.lock = flock.New(filepath.Join(locks, string(f.hash)+".lock"), flock.SetPermissions(0o666))
	if ours, err = f.lock.TryLock(); !ours {
		return false, err
	}
	// Not Python's own name, as it would resume by appending to what has gaps.
	f.draft, err = os.OpenFile(f.cache.path("blobs", string(f.hash)+".penstock.incomplete"), os.O_RDWR|os.O_CREATE|os.O_TRUNC, 0o666)
	if err != nil {
		return false, errors.Join(err, f.lock.Unlock())
	}
	return true, nil
}

func (f *fill) open() *fillingSource {
	f.opened.Store(true)
	return &fillingSource{Object: f.object, fill: f}
}

func (f *fill) addName(name string) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.names = append(f.names, name)
	if f.ended && f.err == nil {
		return f.cache.link(name, f.hash)
	}
	return f.err
}

// write takes bytes that have been read. Bytes that come a second time would be written after they were hashed, so
// they are left out.
func (f *fill) write(p []byte, off int64) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ended {
		return f.err
	}
	for _, gap := range f.gaps(stretch{off, off + int64(len(p))}) {
		if _, err := f.draft.WriteAt(p[gap.start-off:gap.end-off], gap.start); err != nil {
			return cacheError(err)
		}
		f.add(gap)
	}
	if !f.running && f.whole() > f.hashed {
		f.running = true
		go f.follow()
	}
	return nil
}

// missing returns what has not been written, and its size.
func (f *fill) missing() (gaps []stretch, bytes int64) {
	f.mu.Lock()
	defer f.mu.Unlock()
	gaps = f.gaps(stretch{0, f.object.Size()})
	for _, gap := range gaps {
		bytes += gap.end - gap.start
	}
	return gaps, bytes
}

// gaps returns what of s has not been written.
func (f *fill) gaps(s stretch) (gaps []stretch) {
	for _, w := range f.written[f.firstReaching(s.start):] {
		if w.start >= s.end {
			break
		}
		if w.start > s.start {
			gaps = append(gaps, stretch{s.start, w.start})
		}
		s.start = w.end
	}
	if s.start < s.end {
		gaps = append(gaps, s)
	}
	return gaps
}

func (f *fill) firstReaching(off int64) int {
	i, _ := slices.BinarySearchFunc(f.written, off, func(w stretch, off int64) int { return cmp.Compare(w.end, off) })
	return i
}

func (f *fill) add(s stretch) {
	from := f.firstReaching(s.start)
	to := from
	for ; to < len(f.written) && f.written[to].start <= s.end; to++ {
		s = stretch{min(s.start, f.written[to].start), max(s.end, f.written[to].end)}
	}
	f.written = slices.Replace(f.written, from, to, s)
}

// whole returns how many bytes have been written from the start, without a gap.
func (f *fill) whole() int64 {
	if len(f.written) == 0 || f.written[0].start > 0 {
		return 0
	}
	return f.written[0].end
}

func (f *fill) follow() {
	buf := make([]byte, min(f.object.Size(), 1<<20))
	f.mu.Lock()
	defer f.mu.Unlock()
	for !f.ended && f.hashed < f.whole() {
		part := buf[:min(int64(len(buf)), f.whole()-f.hashed)]
		f.mu.Unlock()
		_, err := f.draft.ReadAt(part, f.hashed)
		f.sum.Write(part)
		f.mu.Lock()
		f.hashed += int64(len(part))
		if err != nil {
			f.end(cacheError(err))
		}
	}
	f.running = false
	f.idle.Broadcast()
}

// finish puts the blob in the cache if all of it has been written.
func (f *fill) finish() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.whole() < f.object.Size() {
		return nil
	}
	for f.running {
		f.idle.Wait()
	}
	if !f.ended {
		f.end(f.enter())
	}
	return f.err
}

func (f *fill) enter() error {
	if got := hex.EncodeToString(f.sum.Sum(nil)); got != string(f.hash) {
		return fmt.Errorf("the bytes of %s have the hash %s, and the Hub says %s. They are wrong, and have not been cached", f.names[0], got, f.hash)
	}
	if err := f.draft.Sync(); err != nil {
		return cacheError(err)
	}
	if err := os.Rename(f.draft.Name(), f.cache.path("blobs", string(f.hash))); err != nil {
		return cacheError(err)
	}
	var err error
	for _, name := range f.names {
		err = cmp.Or(err, f.cache.link(name, f.hash))
	}
	return err
}

// end gives up the draft and the lock. Nothing depends on either any more, so their errors are of no interest.
func (f *fill) end(err error) {
	if !f.ended {
		f.ended, f.err = true, err
		_ = f.draft.Close()
		_ = os.Remove(f.draft.Name())
		_ = f.lock.Unlock()
	}
}

func (c *hubCache) allFills() []*fill {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.fills))
}

// complete fetches the gaps of every blob that has been opened.
func (c *hubCache) complete(ctx context.Context) error {
	if ctx == nil {
		return nilctx.Err
	}
	for _, f := range c.allFills() {
		if !f.opened.Load() {
			continue
		}
		gaps, _ := f.missing()
		if err := f.open().complete(ctx, gaps); err != nil {
			return err
		}
	}
	return nil
}

func (c *hubCache) close() {
	for _, f := range c.allFills() {
		f.mu.Lock()
		f.end(cacheError(fs.ErrClosed))
		for f.running {
			f.idle.Wait()
		}
		f.mu.Unlock()
	}
}
