package remote

import (
	"cmp"
	"crypto/sha1"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/remote/internal/store"
)

// A contentHash is the Hub's name for a file's content, in hex: the SHA-256 of a large file, or Git's id of a small one.
// It comes from a server, and names a file only if it is valid.
type contentHash string

var hashPattern = regexp.MustCompile(`^([0-9a-f]{40}|[0-9a-f]{64})$`)

func (c contentHash) valid() bool { return hashPattern.MatchString(string(c)) }

// begin returns the function that is to give c for a content of size bytes.
func (c contentHash) begin(size int64) hash.Hash {
	if len(c) == 2*sha256.Size {
		return sha256.New()
	}
	git := sha1.New()
	fmt.Fprintf(git, "blob %d\x00", size)
	return git
}

// A hubCache is one commit's part of the cache that huggingface_hub keeps. The names that it is given are local.
type hubCache struct {
	dir    string // empty if there is no cache
	repo   repository
	commit string

	mu    sync.Mutex
	fills map[contentHash]*fill
}

func (c *hubCache) path(parts ...string) string {
	if c.dir == "" {
		return ""
	}
	return filepath.Join(c.dir, c.repo.cacheFolder(), filepath.FromSlash(path.Join(parts...)))
}

// ref returns the commit that the revision had when it was cached, or nothing.
func (c *hubCache) ref() string {
	text, _ := os.ReadFile(c.path("refs", c.repo.revision))
	return commitPattern.FindString(strings.TrimSpace(string(text)))
}

func (c *hubCache) holdsSnapshot() bool { return c.commit != "" && c.find(".") != nil }

func (c *hubCache) find(name string) *store.Node {
	return localNode(name, c.path("snapshots", c.commit, name))
}

// findBlob finds a file that another commit has brought.
func (c *hubCache) findBlob(name string, hash contentHash) *store.Node {
	if !hash.valid() {
		return nil
	}
	return localNode(name, c.path("blobs", string(hash)))
}

func localNode(name, local string) *store.Node {
	switch info, err := os.Stat(local); {
	case err != nil:
		return nil
	case info.IsDir():
		return store.Folder(name)
	default:
		return &store.Node{Info: store.Info{Path: name, Bytes: info.Size(), Modified: info.ModTime()}, Local: local}
	}
}

func (c *hubCache) knownAbsent(name string) bool {
	marker := localNode(name, c.path(".no_exist", c.commit, name))
	return marker != nil && !marker.Folder
}

func (c *hubCache) list(dir string) (listing []store.Info, err error) {
	entries, err := os.ReadDir(c.path("snapshots", c.commit, dir))
	for _, entry := range entries {
		if node := c.find(path.Join(dir, entry.Name())); node != nil {
			listing = append(listing, node.Info)
		}
	}
	return listing, err
}

func cacheError(err error) error {
	if err != nil {
		return fmt.Errorf("fill the cache: %w", err)
	}
	return nil
}

func writeSmall(name, content string) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return cacheError(err)
	}
	return cacheError(commit.FS{}.WriteFile(name, []byte(content)))
}

func (c *hubCache) markAbsent(name string) error {
	return writeSmall(c.path(".no_exist", c.commit, name), "")
}

func (c *hubCache) setRef() error {
	if c.repo.revision == c.commit || c.ref() == c.commit {
		return nil
	}
	return writeSmall(c.path("refs", c.repo.revision), c.commit)
}

// link gives a blob its name in the snapshot. The link is relative, so that the cache can be moved.
func (c *hubCache) link(name string, hash contentHash) error {
	link := c.path("snapshots", c.commit, name)
	blob, err := filepath.Rel(filepath.Dir(link), c.path("blobs", string(hash)))
	if err = cmp.Or(err, os.MkdirAll(filepath.Dir(link), 0o777)); err != nil {
		return cacheError(err)
	}
	if c.find(name) == nil {
		_ = os.Remove(link) // one that leads nowhere; if it stays, so does the failure
		err = os.Symlink(blob, link)
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return cacheError(err)
	}
	return c.setRef()
}
