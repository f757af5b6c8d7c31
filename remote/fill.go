package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/base/modelfile"
	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/remote/internal/download"
	"github.com/penstock-go/penstock/remote/internal/store"
)

// fills is the state of [Options.FillCache] for one FS.
type fills struct {
	ctx context.Context // Open's, for the methods that are given none

	mu sync.Mutex
	// opened has every file that has been opened. Its fill is nil if the file was cached, or another process was fetching it.
	opened map[string]*fill
}

// A fill writes the bytes of one file to the cache as a load reads them.
type fill struct {
	cache  *hubCache
	node   *store.Node
	draft  *download.Draft
	unlock func()

	mu    sync.Mutex
	ended atomic.Bool
	err   error
}

func cacheError(name string, err error) error {
	if err != nil {
		return fmt.Errorf("fill the cache with %s: %w", name, err)
	}
	return nil
}

// beginFill is called each time that a file is opened. It returns nil if the file is to be read as it is.
func (h *hubStore) beginFill(node *store.Node) (aio.StreamingSource, error) {
	h.fills.mu.Lock()
	defer h.fills.mu.Unlock()
	if h.fills.opened == nil {
		h.fills.opened = map[string]*fill{}
	}
	f, known := h.fills.opened[node.Path]
	if !known {
		var err error
		if f, err = h.newFill(node); err != nil {
			return nil, cacheError(node.Path, err)
		}
		h.fills.opened[node.Path] = f
	}
	if f == nil {
		return nil, nil
	}
	return &fillingSource{Object: node.Object, fill: f, ctx: h.fills.ctx}, nil
}

func (h *hubStore) newFill(node *store.Node) (*fill, error) {
	switch {
	case node.Object == nil:
		return nil, h.cache.enter(h.fills.ctx, node)
	case !node.Digest.Stated():
		return nil, errNoHash
	}
	unlock, ours := download.TryLock(h.cache.lockOf(node.Digest))
	if !ours {
		return nil, nil
	}
	dir, source := h.cache.path("blobs"), sourceOf(node)
	err := download.CheckRoom(dir, download.RoomNeeded(dir, source))
	var draft *download.Draft
	if err == nil {
		draft, err = download.Begin(dir, source)
	}
	if err != nil {
		unlock()
		return nil, err
	}
	return &fill{cache: h.cache, node: node, draft: draft, unlock: unlock}, nil
}

func (f *fill) write(p []byte, off int64) error {
	if err := f.draft.Write(p, off); err != nil && !errors.Is(err, fs.ErrClosed) {
		return cacheError(f.node.Path, err)
	}
	return nil
}

// complete fetches what the draft lacks, and puts the file in the cache. It can be called again after a cancellation.
func (f *fill) complete(ctx context.Context, fetcher *download.Fetcher) error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ended.Load() {
		return f.err
	}
	err := fetcher.Complete(ctx, f.draft)
	switch {
	case err == nil:
		err = f.cache.publish(f.draft, f.node.Path, f.node.Digest)
	case ctx.Err() != nil:
		return err
	default:
		f.draft.Suspend()
	}
	f.err = cacheError(f.node.Path, err)
	f.ended.Store(true)
	f.unlock()
	return f.err
}

func (f *fill) abandon() {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.ended.Swap(true) {
		f.err = cacheError(f.node.Path, fs.ErrClosed)
		f.draft.Discard()
		f.unlock()
	}
}

// A fillingSource is an object whose bytes go to a fill too.
type fillingSource struct {
	*store.Object
	fill *fill
	ctx  context.Context
	// streaming is the context of the last range, if there was one. Close has none of its own.
	streaming atomic.Pointer[context.Context]
}

func (s *fillingSource) ReadAt(ctx context.Context, p []byte, off int64) error {
	if err := s.Object.ReadAt(ctx, p, off); err != nil {
		return err
	}
	if err := s.fill.write(p, off); err != nil || s.fill.draft.Missing() > 0 {
		return err
	}
	return s.fill.complete(ctx, download.NewFetcher(nil))
}

func (s *fillingSource) ReadRange(ctx context.Context, off, n int64) (io.ReadCloser, error) {
	s.streaming.Store(&ctx)
	body, err := s.Object.ReadRange(ctx, off, n)
	if err != nil {
		return nil, err
	}
	return &fillingReader{body, s.fill, off}, nil
}

// Close puts the file in the cache if no more than its padding is unread.
func (s *fillingSource) Close() error {
	const paddingBytes = 1 << 20
	missing := s.fill.draft.Missing()
	if ctx := s.streaming.Load(); ctx != nil && (*ctx).Err() == nil && missing <= min(paddingBytes, s.Size()/16) {
		return s.fill.complete(*ctx, download.NewFetcher(nil))
	}
	if missing == 0 && s.ctx.Err() == nil {
		return s.fill.complete(s.ctx, download.NewFetcher(nil))
	}
	return nil
}

type fillingReader struct {
	io.ReadCloser
	fill *fill
	off  int64
}

func (r *fillingReader) Read(p []byte) (int, error) {
	n, err := r.ReadCloser.Read(p)
	if err := r.fill.write(p[:n], r.off); err != nil {
		return 0, err
	}
	r.off += int64(n)
	return n, err
}

func (h *hubStore) openedFiles() map[string]*fill {
	h.fills.mu.Lock()
	defer h.fills.mu.Unlock()
	return maps.Clone(h.fills.opened)
}

// inParallel calls do for each item, and stops at the first failure.
func inParallel[T any](ctx context.Context, limit int, items []T, do func(ctx context.Context, i int, item T) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i, item := range items {
		group.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			return do(ctx, i, item)
		})
	}
	return group.Wait()
}

// completeFills ends this FS's own fills before it waits for any lock, so that two ranks never wait for each other.
func (h *hubStore) completeFills(ctx context.Context) error {
	if ctx == nil {
		return nilctx.Err
	}
	opened, fetcher := h.openedFiles(), download.NewFetcher(nil)
	names := slices.Sorted(maps.Keys(opened))
	err := inParallel(ctx, download.FilesAtOnce, names, func(ctx context.Context, _ int, name string) error {
		if f := opened[name]; f != nil {
			return f.complete(ctx, fetcher)
		}
		return nil
	})
	if err == nil {
		err = h.fetchAll(ctx, fetcher, names)
	}
	var parts []string
	for i := 0; i < len(names) && err == nil; i++ {
		var more []string
		more, err = h.cache.parts(names[i])
		parts = slices.Compact(slices.Sorted(slices.Values(append(parts, more...))))
	}
	if err == nil {
		err = h.fetchAll(ctx, fetcher, parts)
	}
	if err != nil {
		return err
	}
	return h.moveRef(ctx, names)
}

func (h *hubStore) fetchAll(ctx context.Context, fetcher *download.Fetcher, names []string) error {
	return inParallel(ctx, download.FilesAtOnce, names, func(ctx context.Context, _ int, name string) error {
		node, err := h.find(ctx, name, true, false)
		if err == nil {
			_, err = h.fetch(ctx, fetcher, node)
		}
		return cacheError(name, err)
	})
}

// fetch puts a file that find has returned in the cache, and reports whether it had to download it. It waits for another
// process that is doing so.
func (h *hubStore) fetch(ctx context.Context, fetcher *download.Fetcher, node *store.Node) (downloaded bool, err error) {
	switch {
	case node.Object == nil:
		return false, h.cache.enter(ctx, node)
	case !node.Digest.Stated():
		return false, errNoHash
	}
	unlock, err := download.Lock(ctx, h.cache.lockOf(node.Digest), func() {
		h.client.Logger().WarnContext(ctx, "waiting for another process that is downloading the same file", "file", node.Path)
	})
	if err != nil {
		return false, err
	}
	defer unlock()
	for _, theirs := range []*store.Node{h.cache.node(node.Path, h.cache.inSnapshot(node.Path), node.Digest), h.cache.findBlob(node.Path, node.Digest)} {
		if theirs != nil && theirs.Bytes == node.Bytes {
			if theirs, _ = h.checked(ctx, theirs, true); theirs != nil {
				return false, h.cache.enter(ctx, theirs)
			}
		}
	}
	draft, err := fetcher.Download(ctx, h.cache.path("blobs"), sourceOf(node))
	if err != nil {
		return true, err
	}
	return true, h.cache.publish(draft, node.Path, node.Digest)
}

// moveRef points the cache's branch at this commit, once names are all there. It comes last, so that offline loads keep the
// old commit until the new one can stand in for it. For that, the new one also gets the old one's configuration and tokenizer,
// and the weights that have not changed.
func (h *hubStore) moveRef(ctx context.Context, names []string) error {
	old := h.cache.at(h.cache.ref())
	if h.repo.revision == h.commit || old.commit == h.commit || h.away != nil || len(names) == 0 {
		return nil
	}
	if old.commit != "" && old.holdsModel(".") && !slices.ContainsFunc(names, func(name string) bool { return isModel(name) && h.cache.isWhole(name) }) {
		return nil
	}
	var carried []string
	if old.commit != "" {
		carried = slices.DeleteFunc(old.names("."), h.cache.has)
	}
	fetcher := download.NewFetcher(nil)
	err := inParallel(ctx, download.FilesAtOnce, carried, func(ctx context.Context, _ int, name string) error {
		weights := modelfile.Parse(name).Format != modelfile.NotWeights
		node, err := h.find(ctx, name, !weights, false)
		switch {
		case errors.Is(err, fs.ErrNotExist) || err == nil && (node.Folder || weights && node.Object != nil):
			return nil
		case err == nil:
			_, err = h.fetch(ctx, fetcher, node)
		}
		return cacheError(name, err)
	})
	if err != nil {
		return err
	}
	return cacheError("refs/"+h.repo.revision, h.cache.setRef())
}

// endFills deletes the drafts that are left. It moves the branch if everything that was opened has entered the cache.
func (h *hubStore) endFills() error {
	opened := h.openedFiles()
	whole := h.fills.ctx.Err() == nil
	for name, f := range opened {
		if f != nil {
			f.abandon()
		}
		whole = whole && h.cache.isWhole(name)
	}
	if !whole {
		return nil
	}
	return h.moveRef(h.fills.ctx, slices.Collect(maps.Keys(opened)))
}
