package remote_test

import (
	"fmt"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/fstest"

	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/servers"
	"github.com/penstock-go/penstock/remote"
)

const (
	repo  = "hf://" + servers.Repo
	token = "hf_SECRETtoken"
)

func hubWith(t *testing.T, m servers.Model) (hub *servers.Hub, commit string) {
	hub = servers.StartHub(t)
	return hub, hub.Commit("main", m.Files)
}

func TestHubAddresses(t *testing.T) {
	hub, commit := hubWith(t, tiny)
	other := servers.NewModel(4, 2, 1, 8, 8)
	hub.Commit("refs/pr/7", other.Under("a b/#1%/"))
	hub.Commit("try/this", other.Files)
	for address, want := range map[string]servers.Model{
		repo: tiny, repo + "/": tiny, repo + "@" + commit: tiny, repo + "@main/" + servers.Index: tiny,
		"hf://models/" + servers.Repo: tiny, "hf://acme/renamed": tiny,
		repo + "@refs/pr/7/a b/#1%": other, repo + "@refs%2Fpr%2F7/a b/#1%/": other, repo + "@try%2Fthis": other,
	} {
		loads(t, address, nil, want)
	}
	hub.Requests()
	for _, address := range []string{"hf://", "hf:///x", "hf://../x", "hf://a/b--c", "hf://a/b c", repo + "@", repo + "@..", repo + "@%2E%2E%2Fx", repo + "/../x"} {
		_ = fails(t, address, nil, fs.ErrInvalid)
	}
	if requests := hub.Requests(); len(requests) > 0 {
		t.Errorf("a bad address led to %s", requests[0].URL)
	}
	_ = fails(t, "hf://datasets/acme/words", nil, fs.ErrNotExist)
	if path := hub.Requests()[0].URL.Path; path != "/api/datasets/acme/words/revision/main" {
		t.Errorf("a dataset was looked for at %s", path)
	}
}

func TestTheHubIsAFileSystem(t *testing.T) {
	hub := servers.StartHub(t)
	hub.Commit("main", map[string][]byte{"a.json": []byte("{}"), "empty": nil, "x/y/z.gguf": testkit.Random(1, 5000), "x/w": {1}, "b": {2}})
	fsys, _ := open(t, repo, nil)
	check(t, fstest.TestFS(fsys, "a.json", "empty", "x/y/z.gguf", "x/w"))
}

func TestTheCommitIsPinned(t *testing.T) {
	hub, _ := hubWith(t, tiny)
	fsys, name := open(t, repo, nil)
	hub.Commit("main", servers.NewModel(5, 2, 2, 64, 256).Files)
	got, err := servers.Load(t.Context(), fsys, name, nil)
	check(t, err)
	tiny.Holds(t, got)
}

func TestHubRefusals(t *testing.T) {
	hub, _ := hubWith(t, tiny)
	hub.Set(servers.HubRules{Token: token, Gated: true})
	_ = fails(t, repo, nil, fs.ErrPermission, "gated", hub.URL+"/"+servers.Repo, "HF_TOKEN")
	withToken := &remote.Options{Token: token}
	loads(t, repo, withToken, tiny)
	_ = fails(t, repo, &remote.Options{Token: "stale"}, fs.ErrPermission, "does not accept the token")
	_ = fails(t, repo+"@v9", withToken, fs.ErrNotExist, `no revision "v9"`)
	_ = fails(t, repo+"/none.safetensors", withToken, fs.ErrNotExist, "no such file")
	_ = fails(t, "hf://acme/none", withToken, fs.ErrNotExist, "does not exist, or is private")
	hub.Set(servers.HubRules{Token: token, Private: true})
	_ = fails(t, repo, nil, fs.ErrNotExist, "or is private", "No token was sent")
	if err := fails(t, repo, &remote.Options{Token: token + "\nx"}, fs.ErrInvalid, "HF_TOKEN"); strings.Contains(err.Error(), token) {
		t.Error(err)
	}
	page := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "<html>") }))
	_ = fails(t, repo, &remote.Options{Endpoint: page.URL}, nil, "HF_ENDPOINT")
	page.Close()
	_ = fails(t, repo, &remote.Options{Endpoint: page.URL}, nil, "cannot connect", "HF_ENDPOINT")
	_ = fails(t, repo, &remote.Options{Endpoint: "hub.example"}, fs.ErrInvalid, "HF_ENDPOINT")
}

// Each setting comes before all those above it.
func TestWhereTheTokenComesFrom(t *testing.T) {
	hub, _ := hubWith(t, tiny)
	inFile := func(name, content string) string {
		check(t, os.WriteFile(name, []byte(content+"\n"), 0o600))
		return name
	}
	works := func(token string) {
		t.Helper()
		hub.Set(servers.HubRules{Token: token, Private: true})
		loads(t, repo, nil, tiny)
	}
	inFile(filepath.Join(os.Getenv("HF_HOME"), "token"), "one")
	works("one")
	t.Setenv("HF_TOKEN_PATH", inFile(filepath.Join(t.TempDir(), "other"), "two"))
	works("two")
	t.Setenv("HUGGING_FACE_HUB_TOKEN", "three")
	works("three")
	t.Setenv("HF_TOKEN", " four ")
	works("four")
	t.Setenv("HF_HUB_DISABLE_IMPLICIT_TOKEN", "yes")
	_ = fails(t, repo, nil, fs.ErrNotExist, "No token was sent")
	t.Setenv("HF_HUB_ETAG_TIMEOUT", "soon")
	_ = fails(t, repo, nil, fs.ErrInvalid, "HF_HUB_ETAG_TIMEOUT")
}

func resolves(hub *servers.Hub) (n int) {
	for _, r := range hub.Requests() {
		if strings.HasSuffix(r.URL.Path, first) && r.Method == http.MethodHead {
			n++
		}
	}
	return n
}

func TestARedirectThatExpires(t *testing.T) {
	hub, _ := hubWith(t, model)
	for _, address := range []string{repo, hub.URL + "/" + servers.Repo + "/resolve/main/" + servers.Index} {
		fsys, name := open(t, address, nil)
		for range 3 {
			hub.Requests()
			got, err := servers.Load(t.Context(), fsys, name, nil)
			check(t, err)
			model.Holds(t, got)
			if n := resolves(hub); n != 1 {
				t.Errorf("%s was resolved %d times", first, n)
			}
			hub.Expire()
		}
	}
}

func TestARefusalThatIsNoExpiry(t *testing.T) {
	hub, _ := hubWith(t, model)
	hub.Set(servers.HubRules{BeforeCDN: func(w http.ResponseWriter, r *http.Request) bool {
		if isData(r) {
			http.Error(w, "blocked by policy: "+r.URL.String()+" "+r.URL.Query().Get("Signature"), http.StatusForbidden)
		}
		return isData(r)
	}})
	err := fails(t, repo, nil, fs.ErrPermission, "blocked by policy")
	if n := resolves(hub); n > 2 || strings.Contains(err.Error(), servers.Signature[:9]) {
		t.Errorf("after %d resolves: %v", n, err)
	}
}

func TestAFaultyHub(t *testing.T) {
	hub, _ := hubWith(t, tiny)
	var requests atomic.Int32
	everyOther := func(w http.ResponseWriter, r *http.Request) bool {
		n := requests.Add(1)
		if n%2 == 1 {
			servers.Faults[n/2%4].Serve(w, r, nil, 0)
		}
		return n%2 == 1
	}
	hub.Set(servers.HubRules{BeforeHub: everyOther, BeforeCDN: everyOther})
	loads(t, repo, nil, tiny)
}

func TestAProxyThatStripsTheLengthOfAHEAD(t *testing.T) {
	hub, _ := hubWith(t, tiny)
	hub.Set(servers.HubRules{BeforeHub: func(w http.ResponseWriter, r *http.Request) bool {
		bare := r.Method == http.MethodHead && strings.HasSuffix(r.URL.Path, servers.Index)
		if bare {
			w.Header()["Content-Length"] = nil
		}
		return bare
	}})
	loads(t, repo, nil, tiny)
}

func answering(part string, answer func(w http.ResponseWriter, r *http.Request)) servers.HubRules {
	return servers.HubRules{Token: token, BeforeHub: func(w http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, part) {
			answer(w, r)
		}
		return strings.Contains(r.URL.Path, part)
	}}
}

func TestAListingIsBoundedAndStaysOnTheEndpoint(t *testing.T) {
	hub, _ := hubWith(t, tiny)
	list := func(answer func(w http.ResponseWriter, r *http.Request)) error {
		hub.Set(answering("/tree/", answer))
		fsys, _ := open(t, repo, &remote.Options{Token: token})
		_, err := fsys.ReadDir(".")
		return err
	}
	elsewhere := servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "[]") }))
	check(t, list(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.RawQuery != "cursor=2" {
			w.Header().Set("Link", "<"+elsewhere.URL+`/tree?cursor=2>; rel="next"`)
		}
		fmt.Fprint(w, "[]")
	}))
	if got := elsewhere.Requests(); len(got) > 0 {
		t.Errorf("the other server got %v", got)
	}
	testkit.Fails(t, list(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `[{"type":"file","path":"../x"}]`) }), fs.ErrInvalid, "../x")
	if testing.Short() {
		return
	}
	err := list(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Link", `<?again>; rel="next"`)
		fmt.Fprint(w, "[]")
	})
	testkit.Fails(t, err, err, "limit of 200000 entries on 2000 pages")
	err = list(func(w http.ResponseWriter, _ *http.Request) {
		for block, err := make([]byte, 1<<20), error(nil); err == nil; {
			_, err = w.Write(block)
		}
	})
	testkit.Fails(t, err, err, "longer than the limit")
}

func withExtras(m servers.Model) map[string][]byte {
	files := maps.Clone(m.Files)
	files["config.json"], files["sub/folder/empty.txt"] = []byte("{}"), nil
	return files
}
