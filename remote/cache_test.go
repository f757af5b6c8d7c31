//go:build unix

package remote_test

import (
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/core/digest"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/servers"
	"github.com/penstock-go/penstock/remote"
)

var filling = &remote.Options{FillCache: true}

func inCache(parts ...string) string {
	return filepath.Join(os.Getenv("HF_HOME"), "hub/models--acme--tiny-1.5b", filepath.Join(parts...))
}

func blobs(t *testing.T) []string {
	names, err := filepath.Glob(inCache("blobs/*"))
	check(t, err)
	return names
}

func cached(t *testing.T, commit string, m servers.Model) {
	t.Helper()
	for name, content := range m.Files {
		testkit.FileHolds(t, inCache("snapshots", commit, name), content)
	}
	testkit.FileHolds(t, inCache("refs/main"), []byte(commit))
}

func TestTheNextStartIsLocal(t *testing.T) {
	hub, commit := hubWith(t, model)
	loads(t, repo, nil, model)
	if left, err := os.ReadDir(os.Getenv("HF_HOME")); len(left) > 0 || err != nil {
		t.Fatalf("without the option, %v was written (%v)", left, err)
	}
	hub.CDN.Requests()
	loads(t, repo, filling, model)
	cached(t, commit, model)
	if _, sent := hub.CDN.Ranges(); sent > 2*len(model.Files[first])+10<<10 || len(blobs(t)) != 3 {
		t.Errorf("%d bytes were fetched, and the blobs are %q", sent, blobs(t))
	}
	hub.Requests()
	loads(t, repo+"@"+commit, nil, model)
	if requests := hub.Requests(); len(requests) > 0 {
		t.Errorf("a cached commit led to %s", requests[0].URL)
	}
	next := hub.Commit("main", withExtras(model))
	loads(t, repo, filling, model)
	cached(t, next, model)
	if _, sent := hub.CDN.Ranges(); sent > 0 {
		t.Errorf("%d bytes of cached blobs were fetched", sent)
	}

	hub.Close()
	check(t, os.RemoveAll(inCache(".no_exist", commit))) // which Python does not write for a whole snapshot
	loads(t, repo+"@"+commit, nil, model)
	var book logbook
	loads(t, repo, &remote.Options{Logger: book.logger()}, model)
	if !strings.Contains(book.text.String(), "the cached revision is used") {
		t.Errorf("the log is %q", &book.text)
	}
	t.Setenv("HF_HUB_OFFLINE", "1")
	t.Setenv("HF_HUB_CACHE", filepath.Join(t.TempDir(), "moved"))
	_ = fails(t, repo, nil, fs.ErrNotExist, "not in the cache", "HF_HUB_OFFLINE")
	check(t, os.Rename(filepath.Dir(inCache()), os.Getenv("HF_HUB_CACHE")))
	loads(t, repo, nil, model)
	_ = fails(t, repo+"/config.json", nil, fs.ErrNotExist, "not in the cache", "HF_HUB_OFFLINE")
}

func TestAWrongHashFailsTheLoad(t *testing.T) {
	hub, commit := hubWith(t, model)
	damaged := slices.Clone(model.Files[first])
	damaged[len(damaged)/2]++
	hub.Blobs.Put(servers.SHA256(model.Files[first]), damaged)
	_ = fails(t, repo, filling, digest.ErrMismatch, first, servers.SHA256(damaged))
	_, err := os.Lstat(inCache("snapshots", commit, first))
	testkit.Fails(t, err, fs.ErrNotExist)
	for _, blob := range blobs(t) {
		if strings.Contains(blob, servers.SHA256(model.Files[first])) {
			t.Errorf("%s is left", blob)
		}
	}
}

func TestASliceIsCachedOnlyWhenCompleted(t *testing.T) {
	_, commit := hubWith(t, model)
	slice := &safetensors.LoadOptions{Slice: safetensors.Shard(0, 1, 4)}
	_, err := tryLoad(t, repo, filling, slice)
	check(t, err)
	if len(blobs(t)) != 1 {
		t.Errorf("beside the index there are %q", blobs(t))
	}
	fsys, name := open(t, repo, filling)
	_, err = servers.Load(t.Context(), fsys, name, slice)
	check(t, err)
	check(t, fsys.CompleteCache(t.Context()))
	cached(t, commit, model)
}

func TestRanksFillTheCacheTogether(t *testing.T) {
	_, commit := hubWith(t, tiny)
	var ranks errgroup.Group
	for range 4 {
		ranks.Go(func() error {
			_, err := tryLoad(t, repo, filling, nil)
			return err
		})
	}
	check(t, ranks.Wait())
	cached(t, commit, tiny)
}

func TestPythonsLockIsRespected(t *testing.T) {
	_, commit := hubWith(t, tiny)
	hash := servers.SHA256(tiny.Files[first])
	lock := flock.New(inCache("../.locks/models--acme--tiny-1.5b", hash+".lock"))
	check(t, os.MkdirAll(filepath.Dir(lock.Path()), 0o755))
	check(t, lock.Lock())
	fsys, name := open(t, repo, filling)
	_, err := servers.Load(t.Context(), fsys, name, nil)
	check(t, err)
	if len(blobs(t)) != 2 || slices.Contains(blobs(t), inCache("blobs", hash)) {
		t.Errorf("the blobs are %q", blobs(t))
	}
	// The holder ends without having cached the file.
	time.AfterFunc(100*time.Millisecond, func() { _ = lock.Unlock() })
	check(t, fsys.CompleteCache(t.Context()))
	cached(t, commit, tiny)
}

func TestAFillRepairsTheCache(t *testing.T) {
	_, commit := hubWith(t, tiny)
	loads(t, repo, filling, tiny)
	for _, name := range []string{first, servers.Index} {
		check(t, os.Truncate(inCache("snapshots", commit, name), 100))
	}
	loads(t, repo, filling, tiny)
	cached(t, commit, tiny)
}

func TestTheBranchMovesLast(t *testing.T) {
	hub := servers.StartHub(t)
	old := hub.Commit("main", withExtras(tiny))
	pulls(t, repo, "", nil, withExtras(tiny))
	files := withExtras(model)
	files["config.json"] = []byte(`{"new": 1}`)
	commit := hub.Commit("main", files)

	fsys, _, err := remote.Open(t.Context(), repo, filling)
	check(t, err)
	_, err = fs.ReadFile(fsys, servers.Index)
	check(t, errors.Join(err, fsys.Close()))
	_, err = tryLoad(t, repo, filling, &safetensors.LoadOptions{Filter: func(x safetensors.Info) bool { return x.Name < "s2" }})
	check(t, err)
	pulls(t, repo, "", &remote.PullOptions{Include: []string{first}}, map[string][]byte{first: files[first]})
	testkit.FileHolds(t, inCache("refs/main"), []byte(old))

	loads(t, repo, filling, model)
	cached(t, commit, servers.Model{Files: files}) // with the configuration, which Python had offline before
}

func TestAServersNamesStayInTheCache(t *testing.T) {
	hub, _ := hubWith(t, tiny)
	outside := filepath.Join(os.Getenv("HF_HOME"), "outside")
	check(t, os.WriteFile(outside, []byte("ours"), 0o600))
	hub.Set(answering("/revision/", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"sha":"../../.."}`) }))
	_ = fails(t, repo, filling, nil, "names no commit")
	hub.Set(answering("/resolve/", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("ETag", `"../../../outside"`)
		fmt.Fprint(w, "theirs")
	}))
	_ = fails(t, repo, filling, nil, "no SHA-256")
	fsys, _ := open(t, repo, nil)
	if content, err := fs.ReadFile(fsys, "x"); string(content) != "theirs" {
		t.Errorf("got %q, %v", content, err)
	}
	testkit.FileHolds(t, outside, []byte("ours"))
}

func TestACacheThatCannotBeWritten(t *testing.T) {
	hubWith(t, tiny)
	_ = fails(t, repo, &remote.Options{FillCache: true, CacheDir: testkit.File(t, nil)}, nil, "fill the cache", "not a directory")
}

const needsHubClient testkit.Facility = "hub-client"

// The real client is the judge both of the stand-in and of the cache that we fill.
func TestWithTheRealClient(t *testing.T) {
	python := filepath.Join(os.Getenv("PENSTOCK_TEST_PREFIXES"), "hub/bin/python")
	if _, err := os.Stat(python); err != nil || testkit.Sanitized {
		testkit.Lacks(t, needsHubClient, "it runs without a sanitizer, in the Python that ci/install.sh installs (%v)", err)
	}
	hub := servers.StartHub(t)
	commit := hub.Commit("main", withExtras(tiny))
	hub.Commit("refs/pr/1", map[string][]byte{"config.json": []byte("[1]")})
	hub.Set(servers.HubRules{Token: token, Gated: true})
	loads(t, repo, &remote.Options{FillCache: true, Token: token}, tiny)
	theirs := t.TempDir()
	said, err := exec.Command(python, "-B", "testdata/client.py", servers.Repo, token, theirs).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, said)
	}
	for name, content := range withExtras(tiny) {
		testkit.FileHolds(t, filepath.Join(theirs, "models--acme--tiny-1.5b/snapshots", commit, name), content)
	}
	hub.CDN.Requests()
	loads(t, repo, &remote.Options{CacheDir: theirs, Token: token}, tiny)
	if requests := hub.CDN.Requests(); len(requests) > 0 {
		t.Errorf("%s was fetched, though Python has cached it", requests[0].URL.Path)
	}
}
