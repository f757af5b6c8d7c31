//go:build unix

package remote_test

import (
	"io/fs"
	"net/http"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/penstock-go/penstock/internal/testkit/servers"
	"github.com/penstock-go/penstock/remote"
)

func TestACachedModelLoadsWhateverTheHubAnswers(t *testing.T) {
	hub, commit := hubWith(t, tiny)
	pulls(t, repo, "", nil, tiny.Files)
	for _, newer := range []bool{false, true} {
		if newer {
			hub.Commit("main", model.Files)
		}
		for _, status := range []int{401, 403, 429, 500, 503} {
			for _, part := range []string{"/", "/resolve/"} {
				hub.Set(answering(part, func(w http.ResponseWriter, _ *http.Request) {
					w.Header().Set("RateLimit", `"api";r=0;t=500`) // the test would time out if this were waited for
					w.WriteHeader(status)
				}))
				var book logbook
				loads(t, repo, &remote.Options{Logger: book.logger()}, tiny)
				loads(t, repo+"@"+commit, nil, tiny)
				if !strings.Contains(book.text.String(), http.StatusText(status)) {
					t.Errorf("%d for %s: the log is %q", status, part, &book.text)
				}
			}
		}
	}
	hub.Set(servers.HubRules{})
	loads(t, repo, nil, model)
}

func TestTheHubIsWaitedForIfTheCacheLacksAShard(t *testing.T) {
	hub, commit := hubWith(t, tiny)
	pulls(t, repo, "", nil, tiny.Files)
	check(t, os.Remove(inCache("snapshots", commit, first)))
	var requests atomic.Int32
	hub.Set(servers.HubRules{BeforeHub: func(w http.ResponseWriter, _ *http.Request) bool {
		failing := requests.Add(1) <= 4
		if failing {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
		return failing
	}})
	loads(t, repo, nil, tiny)
}

func TestACacheWithoutRefs(t *testing.T) {
	hub, commit := hubWith(t, tiny)
	pulls(t, repo+"@"+commit, "", nil, tiny.Files)
	t.Setenv("HF_HUB_OFFLINE", "1")
	var book logbook
	loads(t, repo, &remote.Options{Logger: book.logger()}, tiny)
	if !strings.Contains(book.text.String(), commit) {
		t.Errorf("the log is %q", &book.text)
	}
	_ = fails(t, repo+"@main", nil, fs.ErrNotExist, commit)

	t.Setenv("HF_HUB_OFFLINE", "")
	second := hub.Commit("main", model.Files)
	pulls(t, repo+"@"+second, "", nil, model.Files)
	t.Setenv("HF_HUB_OFFLINE", "1")
	_ = fails(t, repo, nil, fs.ErrNotExist, commit, second)
}
