package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/penstock-go/penstock/internal/base/nilctx"
	"github.com/penstock-go/penstock/internal/base/redact"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/remote/internal/download"
	"github.com/penstock-go/penstock/remote/internal/store"
)

// PullOptions refines Pull. A zero field takes its default.
type PullOptions struct {
	// Options is how Pull opens an address of the Hub or a web server. For S3 with options, use s3.Open and PullFS.
	Options
	// Include chooses files by patterns such as "*.json" or "onnx/", in which * matches slashes too. The default is one whole
	// model: its configuration, its tokenizer, and its weights in the best format that it has.
	Include []string
	// Exclude leaves files out, before any other choice is made.
	Exclude []string
	// Variant chooses other weights, such as "fp16" or the quantization "Q4_K_M".
	Variant string
	// Recheck hashes the files that an earlier pull has verified too, to repair damage by the disk.
	Recheck bool
	// OnProgress is called as bytes arrive, by one goroutine at a time. What was there already counts as done.
	OnProgress func(done, total int64)
}

// Pulled is the outcome of a pull.
type Pulled struct {
	Dir    string // the folder to load the model from
	Commit string // for a model of the Hub
	Files  []PulledFile
	// Skipped has the files that were not chosen.
	Skipped []string
	// FetchedBytes is what this call has downloaded.
	FetchedBytes int64
}

// A PulledFile is a file that is now on the disk.
type PulledFile struct {
	Name  string // within Dir, with slashes
	Bytes int64
	// Verified says that it has the hash that its source states. Without one, only its size and version were checked.
	Verified bool
}

// Pull downloads a whole model into dir. For a model of the Hub, an empty dir means the Hugging Face cache. An s3:// address
// needs package remote/s3 to be imported. opts may be nil.
//
// Files that are there already are not fetched again, and a pull that was interrupted or killed is resumed. Several processes
// may pull at once. A failure leaves an earlier version of the model as it was.
func Pull(ctx context.Context, address, dir string, opts *PullOptions) (pulled *Pulled, err error) {
	opts = cmp.Or(opts, &PullOptions{})
	open := opts.Options
	open.FillCache, open.patient = false, true
	var fsys storage.Remote
	var name string
	if address = strings.TrimSpace(address); storage.SchemeOf(address) == "s3" && ctx != nil {
		fsys, name, err = storage.Resolve(ctx, address)
	} else {
		fsys, name, err = Open(ctx, address, &open)
	}
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, fsys.Close()) }()
	if pulled, err = pull(ctx, fsys, name, dir, opts); err != nil {
		return nil, fmt.Errorf("remote: pull %s: %w", redact.Address(address), err)
	}
	return pulled, nil
}

// PullFS is Pull for a file system and a name that [Open] or the Open of package remote/s3 has returned.
func PullFS(ctx context.Context, fsys fs.FS, name, dir string, opts *PullOptions) (*Pulled, error) {
	pulled, err := pull(ctx, fsys, name, dir, cmp.Or(opts, &PullOptions{}))
	if err != nil {
		return nil, fmt.Errorf("remote: pull %s: %w", name, err)
	}
	return pulled, nil
}

// A puller is the state of one pull.
type puller struct {
	files     store.FS
	hub       *hubStore // nil for another source
	opts      PullOptions
	listedAll bool   // every file under the root is chosen or skipped
	root      string // the folder of the source that the pull's names are relative to

	mu                   sync.Mutex
	done, total, fetched int64
}

// findsAtOnce bounds the files whose version is being asked for.
const findsAtOnce = 16

func pull(ctx context.Context, fsys fs.FS, name, dir string, opts *PullOptions) (*Pulled, error) {
	if ctx == nil {
		return nil, nilctx.Err
	}
	if bound, ok := fsys.(interface{ WithContext(context.Context) fs.FS }); ok {
		fsys = bound.WithContext(ctx)
	}
	files, ok := fsys.(store.FS)
	if !ok {
		return nil, fmt.Errorf("the file system (%T) is not one of packages remote and s3: %w", fsys, errors.ErrUnsupported)
	}
	p := &puller{files: files, opts: *opts}
	switch p.hub, _ = files.Store().(*hubStore); {
	case p.hub != nil:
		p.hub.keepsReceipts.CompareAndSwap(false, dir == "")
		p.hub.rechecks.Store(opts.Recheck)
		p.opts.Variant = cmp.Or(opts.Variant, p.hub.repo.variant)
		if dir == "" && p.hub.cache.dir == "" {
			return nil, errNoCache
		}
	case dir == "":
		return nil, fmt.Errorf("name a folder to pull into. Only an hf:// address has a cache: %w", fs.ErrInvalid)
	}
	chosen, skipped, err := p.choose(ctx, name)
	if err != nil {
		return nil, err
	}
	nodes := make([]*store.Node, len(chosen))
	err = inParallel(ctx, findsAtOnce, chosen, func(ctx context.Context, i int, name string) (err error) {
		if nodes[i], err = p.find(ctx, name); err == nil && nodes[i].Folder {
			err = fmt.Errorf("it is a folder: %w", fs.ErrInvalid)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	pulled := &Pulled{Dir: dir, Skipped: skipped}
	for i, node := range nodes {
		pulled.Files = append(pulled.Files, PulledFile{chosen[i], node.Bytes, node.Digest.Stated()})
		p.total += node.Bytes
	}
	if p.count(0, false); p.hub != nil {
		pulled.Commit = p.hub.commit
	}
	if dir == "" {
		pulled.Dir, err = p.hub.cache.inSnapshot(p.root), p.intoCache(ctx, nodes)
	} else {
		err = p.intoFolder(ctx, dir, chosen, nodes, skipped)
	}
	if err != nil {
		return nil, err
	}
	pulled.FetchedBytes = p.fetched
	return pulled, nil
}

// find takes a name within the root.
func (p *puller) find(ctx context.Context, name string) (*store.Node, error) {
	if name = path.Join(p.root, name); p.hub == nil {
		return p.files.WithContext(ctx).(store.FS).Node(name)
	}
	return p.hub.find(ctx, name, true, false)
}

func (p *puller) count(n int64, fetched bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.done += n; fetched {
		p.fetched += n
	}
	if p.opts.OnProgress != nil {
		p.opts.OnProgress(p.done, p.total)
	}
}

func (p *puller) intoCache(ctx context.Context, nodes []*store.Node) error {
	h, blobs := p.hub, p.hub.cache.path("blobs")
	var names []string
	var sources []download.Source
	var need int64
	counted := map[string]bool{} // two names can share a blob
	for _, node := range nodes {
		if names = append(names, node.Path); node.Object != nil && !counted[node.Digest.Hex] {
			counted[node.Digest.Hex] = true
			sources = append(sources, sourceOf(node))
			need += download.RoomNeeded(blobs, sourceOf(node))
		}
	}
	download.RemoveStale(blobs, sources, 24*time.Hour) // a younger draft may be of another variant, whose pull will be repeated
	if err := download.CheckRoom(blobs, need); err != nil {
		return err
	}
	fetcher := download.NewFetcher(p.count)
	err := inParallel(ctx, download.FilesAtOnce, nodes, func(ctx context.Context, _ int, node *store.Node) error {
		downloaded, err := h.fetch(ctx, fetcher, node)
		if !downloaded && err == nil {
			p.count(node.Bytes, false)
		}
		return cacheError(node.Path, err)
	})
	if err != nil {
		return err
	}
	h.recordListing()
	return h.moveRef(ctx, names)
}

// allFiles returns the names of the commit's files. Without the Hub, they are those that an earlier pull has recorded.
func (h *hubStore) allFiles(ctx context.Context) (names []string, err error) {
	err = h.ask(ctx, false, func(retry retrier) error {
		tree, err := h.wholeTree(ctx, retry)
		if err == nil {
			names = tree.files()
		}
		return err
	})
	if err == nil || ctx.Err() != nil {
		return names, err
	}
	if text, readErr := os.ReadFile(h.listingFile()); readErr == nil && json.Unmarshal(text, &names) == nil {
		return names, nil
	}
	return nil, fmt.Errorf("the list of its files: %w", err)
}

func (h *hubStore) listingFile() string { return h.cache.path(ownFolder, h.commit+".json") }

// recordListing may fail without harm, as in a cache that is read-only.
func (h *hubStore) recordListing() {
	if _, err := os.Stat(h.listingFile()); err != nil && h.tree != nil {
		text, _ := json.Marshal(h.tree.files())
		_ = download.WriteSmall(h.listingFile(), text)
	}
}

func (t *hubTree) files() (names []string) {
	for _, folder := range t.folders {
		for _, info := range folder {
			if !info.Folder {
				names = append(names, info.Path)
			}
		}
	}
	slices.SortFunc(names, strings.Compare)
	return slices.Compact(names)
}
