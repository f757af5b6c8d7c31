package servers

import (
	"bytes"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Repo is the one repository that a Hub has.
const Repo = "acme/tiny-1.5b"

// A Hub is a stand-in for the Hugging Face Hub. Files named like weights lie on its CDN, behind signed URLs.
type Hub struct {
	*Server
	CDN   *Server
	Blobs *Files // the CDN's, by SHA-256

	mu      sync.Mutex
	commits map[string]map[string][]byte
	refs    map[string]string
	epoch   int // a URL of an earlier one has expired
	rules   HubRules
}

// HubRules change what a Hub does.
type HubRules struct {
	Token          string // the one that is valid
	Gated, Private bool
	// These see each request first, and report whether they have answered it.
	BeforeHub, BeforeCDN func(http.ResponseWriter, *http.Request) bool
}

// StartHub isolates the test, and sets HF_ENDPOINT.
func StartHub(tb testing.TB) *Hub {
	Isolate(tb)
	h := &Hub{Blobs: &Files{}, commits: map[string]map[string][]byte{}, refs: map[string]string{}}
	routes := http.NewServeMux()
	routes.HandleFunc("GET /api/models/{owner}/{name}", h.guarded(false, h.serveRevision))
	routes.HandleFunc("GET /api/models/{owner}/{name}/revision/{revision}", h.guarded(false, h.serveRevision))
	routes.HandleFunc("GET /api/models/{owner}/{name}/tree/{revision}", h.guarded(false, h.serveTree))
	routes.HandleFunc("GET /api/resolve-cache/models/{owner}/{name}/{revision}/{path...}", h.guarded(true, h.serveFile))
	files := http.NewServeMux()
	files.HandleFunc("GET /{owner}/{name}/resolve/{revision}/{path...}", h.guarded(true, h.serveFile))
	routes.Handle("/", files)
	h.Server = Start(tb, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if before := h.currentRules().BeforeHub; before == nil || !before(w, r) {
			routes.ServeHTTP(w, r)
		}
	}))
	// Python tells the CDN from the Hub by the host alone.
	h.CDN = unstarted(tb, http.HandlerFunc(h.serveCDN))
	if listener, err := net.Listen("tcp", "127.0.0.2:0"); err == nil {
		_ = h.CDN.Listener.Close()
		h.CDN.Listener = listener
	}
	h.CDN.Start()
	tb.Setenv("HF_ENDPOINT", h.URL)
	return h
}

// Set replaces the rules.
func (h *Hub) Set(rules HubRules) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.rules = rules
}

func (h *Hub) currentRules() HubRules {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.rules
}

// Expire ends every URL that has been signed.
func (h *Hub) Expire() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.epoch++
}

// Commit points ref at a new commit of these files, and returns it.
func (h *Hub) Commit(ref string, files map[string][]byte) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	commit := fmt.Sprintf("%x", sha1.Sum([]byte{byte(len(h.commits))}))
	h.commits[commit], h.refs[ref], h.refs[commit] = maps.Clone(files), commit, commit
	for name, content := range files {
		if isLarge(name) {
			h.Blobs.Put(SHA256(content), content)
		}
	}
	return commit
}

func isLarge(name string) bool { return path.Ext(name) == ".safetensors" || path.Ext(name) == ".gguf" }

// SHA256 is the Hub's name for a large file's content.
func SHA256(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

func gitID(content []byte) string {
	return fmt.Sprintf("%x", sha1.Sum(fmt.Appendf(nil, "blob %d\x00%s", len(content), content)))
}

func refuse(w http.ResponseWriter, status int, code, text string) {
	if code != "" {
		w.Header().Set("X-Error-Code", code)
	}
	w.Header().Set("X-Error-Message", text)
	http.Error(w, text, status)
}

// guarded finds the commit, for a caller who may see it. A gate guards only the files' contents.
func (h *Hub) guarded(contents bool, serve func(w http.ResponseWriter, r *http.Request, commit string, files map[string][]byte)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		revision := r.PathValue("revision")
		if revision == "" {
			revision = "main"
		}
		h.mu.Lock()
		rules, commit := h.rules, h.refs[revision]
		files := h.commits[commit]
		h.mu.Unlock()
		given := r.Header.Get("Authorization")
		switch repo := r.PathValue("owner") + "/" + r.PathValue("name"); {
		case given != "" && given != "Bearer "+rules.Token:
			refuse(w, http.StatusUnauthorized, "", "Invalid credentials in Authorization header")
		case repo == "acme/renamed":
			http.Redirect(w, r, strings.Replace(r.URL.RequestURI(), repo, Repo, 1), http.StatusTemporaryRedirect)
		case given == "" && (repo != Repo || rules.Private):
			refuse(w, http.StatusUnauthorized, "", "Invalid username or password.")
		case repo != Repo:
			refuse(w, http.StatusNotFound, "RepoNotFound", "Repository not found")
		case commit == "":
			refuse(w, http.StatusNotFound, "RevisionNotFound", "Invalid rev id")
		case contents && rules.Gated && given == "":
			refuse(w, http.StatusUnauthorized, "GatedRepo", "Access to this model is restricted.")
		default:
			serve(w, r, commit, files)
		}
	}
}

func (*Hub) serveRevision(w http.ResponseWriter, _ *http.Request, commit string, files map[string][]byte) {
	siblings := []map[string]string{}
	for name := range files {
		siblings = append(siblings, map[string]string{"rfilename": name})
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"id": Repo, "sha": commit, "siblings": siblings})
}

// serveTree has short pages, so that every listing takes several.
func (h *Hub) serveTree(w http.ResponseWriter, r *http.Request, _ string, files map[string][]byte) {
	const pageSize = 3
	names := slices.Sorted(maps.Keys(files))
	first, _ := strconv.Atoi(r.URL.Query().Get("cursor"))
	if first+pageSize < len(names) {
		w.Header().Set("Link", fmt.Sprintf(`<%s%s?recursive=true&cursor=%d>; rel="next"`, h.URL, r.URL.EscapedPath(), first+pageSize))
	}
	page := []map[string]any{}
	for _, name := range names[first:min(first+pageSize, len(names))] {
		content := files[name]
		entry := map[string]any{"type": "file", "path": name, "size": len(content), "oid": gitID([]byte(name))}
		if isLarge(name) {
			entry["lfs"] = map[string]any{"oid": SHA256(content), "size": len(content), "pointerSize": 130}
		} else {
			entry["oid"] = gitID(content)
		}
		page = append(page, entry)
	}
	_ = json.NewEncoder(w).Encode(page)
}

func (h *Hub) serveFile(w http.ResponseWriter, r *http.Request, commit string, files map[string][]byte) {
	name := r.PathValue("path")
	content, ok := files[name]
	w.Header().Set("X-Repo-Commit", commit)
	switch {
	case !ok:
		refuse(w, http.StatusNotFound, "EntryNotFound", "Entry not found")
	case isLarge(name):
		w.Header().Set("X-Linked-Etag", strconv.Quote(SHA256(content)))
		w.Header().Set("X-Linked-Size", strconv.Itoa(len(content)))
		http.Redirect(w, r, h.CDN.URL+"/"+SHA256(content)+"?"+h.signature(r.Header.Get("Range")), http.StatusFound)
	case !strings.HasPrefix(r.URL.Path, "/api/"):
		w.Header().Set("X-Linked-Etag", strconv.Quote(gitID(content)))
		http.Redirect(w, r, "/api/resolve-cache/models/"+Repo+"/"+commit+"/"+url.PathEscape(name), http.StatusTemporaryRedirect)
	default:
		w.Header().Set("ETag", strconv.Quote(gitID(content)))
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(content))
	}
}

// Signature is in every URL of the CDN.
const Signature = "s1gnature~0f%2Bthe-CDN"

// signature is a query that sorting or escaping anew would change. It is bound to a range, if one was asked for.
func (h *Hub) signature(bound string) string {
	h.mu.Lock()
	defer h.mu.Unlock()
	return fmt.Sprintf("Signature=%s&Range=%s&Expires=%d", Signature, bound, h.epoch)
}

func (h *Hub) serveCDN(w http.ResponseWriter, r *http.Request) {
	if before := h.currentRules().BeforeCDN; before != nil && before(w, r) {
		return
	}
	switch query := r.URL.RawQuery; {
	case r.Header.Get("Authorization") != "":
		http.Error(w, "only one kind of authorization is allowed", http.StatusBadRequest)
	case query != h.signature("") && query != h.signature(r.Header.Get("Range")):
		http.Error(w, "Auth failed for "+r.URL.String(), http.StatusForbidden)
	default:
		h.Blobs.ServeHTTP(w, r)
	}
}
