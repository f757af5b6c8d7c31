package remote_test

import (
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/servers"
	"github.com/penstock-go/penstock/remote"
)

// pulls returns the outcome of a pull, which must have put the files in its folder.
func pulls(t *testing.T, address, dir string, opts *remote.PullOptions, files map[string][]byte) *remote.Pulled {
	t.Helper()
	pulled, err := remote.Pull(t.Context(), address, dir, opts)
	check(t, err)
	for name, content := range files {
		testkit.FileHolds(t, filepath.Join(pulled.Dir, name), content)
	}
	if len(pulled.Files) != len(files) {
		t.Fatalf("pulled %+v", pulled.Files)
	}
	return pulled
}

func TestMirrors(t *testing.T) {
	for name, mirror := range map[string]func(t *testing.T, hub *servers.Hub) (endpoint string){
		"it redirects everything": func(t *testing.T, hub *servers.Hub) string {
			return servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				http.Redirect(w, r, hub.URL+r.URL.RequestURI(), http.StatusPermanentRedirect) // the Hub refuses the mirror's token
			})).URL
		},
		"it lives under a path, and passes on redirects and links": func(t *testing.T, hub *servers.Hub) string {
			hub.Set(servers.HubRules{Token: token, Private: true})
			return servers.Start(t, http.StripPrefix("/api/hf-hub", servers.Proxy(t, hub.URL))).URL + "/api/hf-hub/"
		},
		"it serves large files itself, with the CDN's ETag": func(_ *testing.T, hub *servers.Hub) string {
			files := servers.NewFiles(tiny.Files)
			hub.Set(answering(".safetensors", func(w http.ResponseWriter, r *http.Request) {
				r.URL.Path = filepath.Base(r.URL.Path)
				files.ServeHTTP(w, r)
			}))
			return hub.URL
		},
	} {
		t.Run(name, func(t *testing.T) {
			hub := servers.StartHub(t)
			hub.Commit("main", withExtras(tiny))
			opts := remote.Options{Endpoint: mirror(t, hub), Token: token}
			loads(t, repo, &opts, tiny)
			pulls(t, repo, "", &remote.PullOptions{Options: opts}, withExtras(tiny))
		})
	}
}

func TestAModelWithAnIndexNeedsNoListing(t *testing.T) {
	hub, _ := hubWith(t, tiny)
	hub.Set(answering("/tree/", http.NotFound))
	loads(t, repo, nil, tiny)
}

func TestACDNWhoseETagChanges(t *testing.T) {
	hub, _ := hubWith(t, model)
	var answers atomic.Int32
	hub.Set(servers.HubRules{BeforeCDN: func(w http.ResponseWriter, r *http.Request) bool {
		answer := httptest.NewRecorder()
		if hub.Blobs.ServeHTTP(answer, r); r.Header.Get("If-Match") != "" {
			w.WriteHeader(http.StatusPreconditionFailed)
			return true
		}
		w.Header().Set("Content-Range", answer.Header().Get("Content-Range"))
		w.Header().Set("ETag", fmt.Sprintf(`"%d"`, answers.Add(1)))
		w.WriteHeader(answer.Code)
		_, _ = answer.Body.WriteTo(w)
		return true
	}})
	loads(t, repo, nil, model)
	loads(t, hub.URL+"/"+servers.Repo+"/resolve/main/", nil, model)
}

func TestAddressesAsPeoplePasteThem(t *testing.T) {
	hub, _ := hubWith(t, tiny)
	other := servers.NewModel(4, 2, 1, 8, 8)
	hub.Commit("refs/pr/7", other.Under("a b/"))
	for _, site := range []string{hub.URL, "https://huggingface.co", "https://hf.co"} { // all go to HF_ENDPOINT
		page := site + "/" + servers.Repo
		// A mistake in the test must not reach the real site.
		opts := &remote.Options{Transport: onlyLoopback{}}
		for _, path := range []string{"", "/", "/tree/main", "?library=transformers", "/blob/main/" + servers.Index + "#L2"} {
			loads(t, page+path, opts, tiny)
		}
		loads(t, page+"/tree/refs%2Fpr%2F7/a%20b", opts, other)
	}
	loads(t, " hf://hf.co/"+servers.Repo+":latest\n", nil, tiny)
	for _, address := range []string{repo + ":Q4_K_M", repo + ":Q4_K_M@main", repo + "@main:Q4_K_M"} {
		if fsys, _ := open(t, address, nil); fsys.Variant() != "Q4_K_M" {
			t.Errorf("%s has the variant %q", address, fsys.Variant())
		}
	}
}

type onlyLoopback struct{}

func (onlyLoopback) RoundTrip(r *http.Request) (*http.Response, error) {
	if !strings.HasPrefix(r.URL.Host, "127.") {
		return nil, fmt.Errorf("the test does not contact %s", r.URL.Host)
	}
	return (&http.Transport{DisableKeepAlives: true}).RoundTrip(r)
}

func TestTokenFilesAsEditorsSaveThem(t *testing.T) {
	hub, _ := hubWith(t, tiny)
	hub.Set(servers.HubRules{Token: token, Private: true})
	file := filepath.Join(os.Getenv("HF_HOME"), "token")
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(token + "\r\n")
	check(t, err)
	for _, content := range []string{token + "\r\n\r\n", "\ufeff" + token + " \r\n", wide} {
		check(t, os.WriteFile(file, []byte(content), 0o600))
		loads(t, repo, nil, tiny)
	}
	for _, content := range []string{`"` + token + `"`, "# mine\n" + token} {
		check(t, os.WriteFile(file, []byte(content), 0o600))
		if err := fails(t, repo, nil, fs.ErrInvalid, file); strings.Contains(err.Error(), token) {
			t.Error(err)
		}
	}
}
