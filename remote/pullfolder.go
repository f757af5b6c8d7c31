package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/base/modelfile"
	"github.com/penstock-go/penstock/internal/core/digest"
	"github.com/penstock-go/penstock/remote/internal/download"
	"github.com/penstock-go/penstock/remote/internal/store"
)

// workFolder holds a pull's lock, drafts and receipts, within the folder that it fills.
const workFolder = ".cache/penstock"

// A pullFolder is the destination of a pull. Its methods take names within it, with slashes.
type pullFolder struct {
	dir    string
	origin string // names the source, whatever its version
	log    *slog.Logger
}

func (f pullFolder) path(name string) string { return filepath.Join(f.dir, filepath.FromSlash(name)) }
func (f pullFolder) drafts() string          { return f.path(workFolder) }
func (f pullFolder) receipts() string        { return f.path(workFolder + "/receipts") }
func (f pullFolder) receiptOf(name string) string {
	return filepath.Join(f.receipts(), filepath.FromSlash(name)+download.ReceiptSuffix)
}

// A pending is a file that has to be downloaded.
type pending struct {
	name   string
	source download.Source
	draft  *download.Draft // once it is verified, until it is published
}

// intoFolder downloads every file before it replaces any, so that a failure leaves the earlier version whole.
func (p *puller) intoFolder(ctx context.Context, dir string, names []string, nodes []*store.Node, skipped []string) error {
	f := pullFolder{dir, p.files.Store().Address(p.root), p.files.Store().Logger()}
	unlock, err := download.Lock(ctx, f.path(workFolder+"/lock"), func() {
		f.log.WarnContext(ctx, "waiting for another pull into the same folder", "folder", dir)
	})
	if err != nil {
		return err
	}
	defer unlock()
	missing := make([]*pending, len(nodes))
	err = inParallel(ctx, download.FilesAtOnce, nodes, func(ctx context.Context, i int, node *store.Node) error {
		held, err := f.holds(ctx, names[i], sourceOf(node), p.opts.Recheck)
		if held {
			p.count(node.Bytes, false)
		} else {
			missing[i] = &pending{name: names[i], source: sourceOf(node)}
		}
		return err
	})
	if missing = slices.DeleteFunc(missing, func(m *pending) bool { return m == nil }); err != nil {
		return err
	}
	defer func() {
		for _, m := range missing {
			if m.draft != nil {
				m.draft.Suspend()
			}
		}
	}()
	if err := f.download(ctx, download.NewFetcher(p.count), missing); err != nil {
		return err
	}
	var paths []string
	for _, node := range nodes {
		paths = append(paths, node.Path)
	}
	if err := p.files.Confirm(paths, true); err != nil {
		return err
	}
	return f.publish(missing, f.superseded(names, skipped, p.listedAll))
}

// holds reports whether the folder has this version of a file. It fails for another file of that name that no pull has
// written, which may be the only copy of someone's work.
func (f pullFolder) holds(ctx context.Context, name string, source download.Source, recheck bool) (bool, error) {
	info, err := os.Stat(f.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	receipt, pulled := download.ReadReceipt(f.receiptOf(name))
	if pulled && receipt.Describes(info) && receipt.Version == source.Version && source.Version != "" && !recheck {
		return true, nil
	}
	if source.Digest.Stated() && info.Mode().IsRegular() && info.Size() == source.Size {
		switch info, err := download.CheckFile(ctx, f.path(name), source.Digest); {
		case err == nil:
			_ = download.Receipt{Version: source.Version, Origin: f.origin}.Write(f.receiptOf(name), info) // without it, the file is only hashed again
			return true, nil
		case !errors.Is(err, digest.ErrMismatch):
			return false, err
		}
	}
	if pulled && !receipt.Describes(info) {
		f.log.WarnContext(ctx, "a file has changed since it was pulled, and is fetched again", "file", f.path(name))
	}
	if !pulled {
		return false, fmt.Errorf("%s is not from a pull, and would be overwritten. Move it, exclude it, or pull into another folder: %w", f.path(name), fs.ErrExist)
	}
	return false, nil
}

func (f pullFolder) download(ctx context.Context, fetcher *download.Fetcher, missing []*pending) error {
	var sources []download.Source
	var need int64
	for _, m := range missing {
		sources = append(sources, m.source)
		need += download.RoomNeeded(f.drafts(), m.source)
	}
	download.RemoveStale(f.drafts(), sources, 0)
	if err := download.CheckRoom(f.drafts(), need); err != nil {
		return err
	}
	return inParallel(ctx, download.FilesAtOnce, missing, func(ctx context.Context, _ int, m *pending) (err error) {
		if m.draft, err = fetcher.Download(ctx, f.drafts(), m.source); err != nil {
			return fmt.Errorf("%s: %w", m.name, err)
		}
		return nil
	})
}

// superseded returns the files of earlier pulls that a loader would mix with names: other shards of the same model, and what
// the same source no longer has. A file that has been changed since it was pulled is left alone.
func (f pullFolder) superseded(names, skipped []string, listedAll bool) (old []string) {
	sets := map[modelfile.Weights]bool{}
	for _, name := range names {
		if w := modelfile.Parse(name); w.Format != modelfile.NotWeights {
			sets[modelfile.Weights{Format: w.Format, Set: w.Set}] = true
		}
	}
	_ = fs.WalkDir(os.DirFS(f.receipts()), ".", func(name string, _ fs.DirEntry, _ error) error {
		name = strings.TrimSuffix(name, download.ReceiptSuffix)
		receipt, found := download.ReadReceipt(f.receiptOf(name))
		info, err := os.Stat(f.path(name))
		if !found || err != nil || !receipt.Describes(info) || slices.Contains(names, name) {
			return nil
		}
		w := modelfile.Parse(name)
		sameModel, ours, atSource := sets[modelfile.Weights{Format: w.Format, Set: w.Set}], receipt.Origin == f.origin, slices.Contains(skipped, name)
		if sameModel && (!ours || !atSource) || ours && listedAll && !atSource {
			old = append(old, name)
		}
		return nil
	})
	return old
}

// hasOtherVersion asks the disk again. A machine that our lock does not reach may have pulled this version meanwhile, and be
// loading it.
func (f pullFolder) hasOtherVersion(m *pending) bool {
	info, err := os.Lstat(f.path(m.name))
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	receipt, pulled := download.ReadReceipt(f.receiptOf(m.name))
	return !pulled || !receipt.Describes(info) || receipt.Version != m.source.Version || m.source.Version == ""
}

// publish removes the old weights before it renames any new file, and the new weights come last. So a kill between two renames
// leaves a model that does not load until the pull is repeated, and never one of two versions.
func (f pullFolder) publish(missing []*pending, superseded []string) error {
	slices.SortStableFunc(missing, func(a, b *pending) int {
		return cmp.Compare(modelfile.Parse(a.name).Format, modelfile.Parse(b.name).Format)
	})
	doomed := slices.Clone(superseded)
	for _, m := range missing {
		if modelfile.Parse(m.name).Format != modelfile.NotWeights && len(missing) > 1 && f.hasOtherVersion(m) {
			doomed = append(doomed, m.name)
		}
	}
	for _, name := range doomed {
		if err := os.Remove(f.path(name)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	for _, name := range superseded {
		_ = os.Remove(f.receiptOf(name)) // it describes nothing now
	}
	for _, m := range missing {
		draft := m.draft
		m.draft = nil
		err := draft.Publish(f.path(m.name), func(info fs.FileInfo) error {
			return download.Receipt{Version: m.source.Version, Origin: f.origin}.Write(f.receiptOf(m.name), info)
		})
		if err != nil {
			return err
		}
	}
	for _, m := range missing {
		download.RemoveDrafts(f.drafts(), m.source)
	}
	return nil
}
