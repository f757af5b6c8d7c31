package remote

import (
	"cmp"
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/base/modelfile"
	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/core/digest"
	"github.com/penstock-go/penstock/remote/internal/download"
	"github.com/penstock-go/penstock/remote/internal/store"
)

var hashPattern = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

// hubDigest parses the Hub's name for a file's content: the SHA-256 of a large file, or Git's id of a small one. The name
// comes from a server and becomes that of a file, so anything else is no digest.
func hubDigest(etag string) digest.Digest {
	switch hex := hashPattern.FindString(strings.Trim(strings.TrimPrefix(etag, "W/"), `"`)); len(hex) {
	case 0:
		return digest.Digest{}
	case 40:
		return digest.Digest{Algorithm: digest.GitBlob, Hex: hex}
	default:
		return digest.Digest{Algorithm: digest.SHA256, Hex: hex}
	}
}

// ownFolder holds Penstock's receipts and listings, in a repository's folder of the cache.
const ownFolder = ".penstock"

// A hubCache is one commit's part of the cache that huggingface_hub keeps. The names that it is given are local.
type hubCache struct {
	dir    string // empty if there is no cache
	repo   repository
	commit string
}

func (c *hubCache) at(commit string) *hubCache { return &hubCache{c.dir, c.repo, commit} }

func (c *hubCache) path(parts ...string) string {
	if c.dir == "" {
		return ""
	}
	return filepath.Join(c.dir, c.repo.cacheFolder(), filepath.FromSlash(path.Join(parts...)))
}

func (c *hubCache) inSnapshot(name string) string { return c.path("snapshots", c.commit, name) }

// lockOf returns the name of the lock that huggingface_hub takes for a blob.
func (c *hubCache) lockOf(d digest.Digest) string {
	return filepath.Join(c.dir, ".locks", c.repo.cacheFolder(), d.Hex+".lock")
}

// ref returns the commit that the revision had when it was cached, or nothing.
func (c *hubCache) ref() string {
	text, _ := os.ReadFile(c.path("refs", c.repo.revision))
	return commitPattern.FindString(strings.TrimSpace(string(text)))
}

func (c *hubCache) setRef() error {
	return download.WriteSmall(c.path("refs", c.repo.revision), []byte(c.commit))
}

// snapshots returns the commits of which anything is cached.
func (c *hubCache) snapshots() (commits []string) {
	entries, _ := os.ReadDir(c.path("snapshots"))
	for _, entry := range entries {
		if commitPattern.MatchString(entry.Name()) {
			commits = append(commits, entry.Name())
		}
	}
	return commits
}

// onlySnapshot is for a cache that was filled by commit, or copied without its refs. With any ref, the snapshot may be of
// another branch.
func (c *hubCache) onlySnapshot() string {
	if refs, _ := os.ReadDir(c.path("refs")); len(refs) > 0 || len(c.snapshots()) != 1 {
		return ""
	}
	return c.snapshots()[0]
}

func (c *hubCache) holdsSnapshot() bool { return c.commit != "" && c.find(".") != nil }

// names returns the cached files of the commit that are at or under a name.
func (c *hubCache) names(under string) (names []string) {
	if c.dir == "" {
		return nil
	}
	_ = fs.WalkDir(os.DirFS(c.inSnapshot(".")), under, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && c.has(name) {
			names = append(names, name)
		}
		return nil // what cannot be read is not cached
	})
	return names
}

func (c *hubCache) has(name string) bool {
	_, err := os.Stat(c.inSnapshot(name))
	return isLocalName(name) && err == nil
}

// isWhole reports whether a file is cached, with all the shards that belong to it.
func (c *hubCache) isWhole(name string) bool {
	parts, err := c.parts(name)
	return err == nil && c.has(name) && !slices.ContainsFunc(parts, func(part string) bool { return !c.has(part) })
}

func (c *hubCache) parts(name string) ([]string, error) {
	return modelfile.Parts(name, func(index string) ([]byte, error) { return os.ReadFile(c.inSnapshot(index)) })
}

// holdsModel reports whether a name is a cached file that is whole, or a folder with whole weights.
func (c *hubCache) holdsModel(under string) bool {
	return slices.ContainsFunc(c.names(under), func(name string) bool { return (name == under || isModel(name)) && c.isWhole(name) })
}

func isModel(name string) bool {
	w := modelfile.Parse(name)
	return w.Format != modelfile.NotWeights && !w.IsAccessory()
}

// find returns a file or folder of the snapshot. A file that links to a blob has that blob's name as its digest.
func (c *hubCache) find(name string) *store.Node {
	local := c.inSnapshot(name)
	if target, err := os.Readlink(local); err == nil && filepath.Base(filepath.Dir(target)) == "blobs" {
		return c.node(name, local, hubDigest(filepath.Base(target)))
	}
	return c.node(name, local, digest.Digest{})
}

// findBlob finds a file that another commit has brought.
func (c *hubCache) findBlob(name string, d digest.Digest) *store.Node {
	if !d.Stated() {
		return nil
	}
	return c.node(name, c.path("blobs", d.Hex), d)
}

func (c *hubCache) node(name, local string, d digest.Digest) *store.Node {
	info, err := os.Stat(local)
	switch {
	case err != nil:
		return nil
	case info.IsDir():
		return store.Folder(name)
	}
	node := &store.Node{Info: store.Info{Path: name, Bytes: info.Size(), Modified: info.ModTime()}, Local: local, Digest: d}
	if receipt, found := download.ReadReceipt(c.receiptOf(local, d)); found {
		node.Digest, node.Checked = cmp.Or(d, hubDigest(receipt.Version)), receipt.Describes(info)
	}
	return node
}

// receiptOf returns the name of the receipt of a blob, or of a file that lies in the snapshot itself.
func (c *hubCache) receiptOf(local string, d digest.Digest) string {
	if _, err := os.Readlink(local); err == nil && d.Stated() {
		local = c.path("blobs", d.Hex)
	}
	return c.path(ownFolder, filepath.ToSlash(strings.TrimPrefix(local, c.path()))+download.ReceiptSuffix)
}

func (c *hubCache) writeReceipt(local string, d digest.Digest, info fs.FileInfo) error {
	return download.Receipt{Version: d.Hex}.Write(c.receiptOf(local, d), info)
}

func (c *hubCache) knownAbsent(name string) bool {
	info, err := os.Stat(c.path(".no_exist", c.commit, name))
	return err == nil && !info.IsDir()
}

func (c *hubCache) markAbsent(name string) error {
	return download.WriteSmall(c.path(".no_exist", c.commit, name), nil)
}

func (c *hubCache) list(dir string) (listing []store.Info, err error) {
	entries, err := os.ReadDir(c.inSnapshot(dir))
	for _, entry := range entries {
		if node := c.find(path.Join(dir, entry.Name())); node != nil {
			listing = append(listing, node.Info)
		}
	}
	return listing, err
}

// linksWork reports whether snapshots get symbolic links. Otherwise they hold the files themselves, as for huggingface_hub.
func (c *hubCache) linksWork() bool {
	if isTrue(os.Getenv("HF_HUB_DISABLE_SYMLINKS")) {
		return false
	}
	dir, err := os.MkdirTemp(c.path("blobs"), ".links")
	if err != nil {
		return true // the link itself will say what is wrong
	}
	defer func() { _ = os.RemoveAll(dir) }()
	return os.Symlink("target", filepath.Join(dir, "link")) == nil
}

// publish gives a verified draft a name in the snapshot.
func (c *hubCache) publish(draft *download.Draft, name string, d digest.Digest) error {
	to := c.path("blobs", d.Hex)
	linked := c.linksWork()
	if !linked {
		to = c.inSnapshot(name)
		if _, err := os.Readlink(to); err == nil {
			_ = os.Remove(to) // so that the receipt is not taken for its blob's
		}
	}
	err := draft.Publish(to, func(info fs.FileInfo) error { return c.writeReceipt(to, d, info) })
	if other := c.node(name, to, d); err != nil && (other == nil || !other.Checked) { // else another machine came first, and removed the draft
		return err
	}
	download.RemoveDrafts(c.path("blobs"), draft.Source())
	if linked {
		return c.link(name, d)
	}
	return nil
}

// enter gives a verified local file a name in the snapshot, unless it has that.
func (c *hubCache) enter(ctx context.Context, node *store.Node) error {
	switch {
	case node.Local == c.inSnapshot(node.Path):
		return nil
	case node.Local == c.path("blobs", node.Digest.Hex) && c.linksWork():
		return c.link(node.Path, node.Digest)
	}
	draft, err := download.NewFetcher(nil).Download(ctx, c.path("blobs"), sourceOf(node))
	if err != nil {
		return err
	}
	return c.publish(draft, node.Path, node.Digest)
}

// link makes a relative link, so that the cache can be moved. It replaces whatever has the name.
func (c *hubCache) link(name string, d digest.Digest) error {
	link := c.inSnapshot(name)
	blob, err := filepath.Rel(filepath.Dir(link), c.path("blobs", d.Hex))
	if err = cmp.Or(err, os.MkdirAll(filepath.Dir(link), 0o777)); err != nil {
		return err
	}
	if now, _ := os.Readlink(link); now == blob {
		return nil
	}
	// The link is made aside and renamed, so that a reader never finds the name missing.
	aside, err := os.MkdirTemp(c.path("blobs"), ".links")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(aside) }()
	made := filepath.Join(aside, "link")
	if err := cmp.Or(os.Symlink(blob, made), os.Rename(made, link)); err != nil {
		return err
	}
	return commit.FS{}.SyncDir(filepath.Dir(link))
}

// sourceOf returns a file as the source of a download or a copy.
func sourceOf(node *store.Node) download.Source {
	if node.Object == nil {
		return download.FileSource(node.Local, node.Bytes, node.Digest)
	}
	return download.Source{Size: node.Bytes, Version: node.Object.Version(), Digest: node.Digest, Read: node.Object.ReadRange}
}

var errNoHash = errors.New("the Hub gives no SHA-256 or Git id for the file, and the cache names files by that")
