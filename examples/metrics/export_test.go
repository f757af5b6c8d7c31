//go:build linux

package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/gds"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/cudadouble"
)

var check = testkit.Check

// expectExports wants these lines at /metrics, and the handle's own counters at /debug/vars.
func expectExports(t *testing.T, all handles, lines ...string) {
	t.Helper()
	server := httptest.NewServer(all.export())
	defer server.Close()
	get := func(path string) []byte {
		response, err := server.Client().Get(server.URL + path)
		check(t, err)
		body, err := io.ReadAll(response.Body)
		check(t, errors.Join(err, response.Body.Close()))
		return body
	}

	text := string(get("/metrics"))
	for _, line := range lines {
		if !strings.Contains(text, "\n"+line+"\n") {
			t.Errorf("want %s in:\n%s", line, text)
		}
	}
	var vars struct{ Penstock map[string]aio.Stats }
	check(t, json.Unmarshal(get("/debug/vars"), &vars))
	for name, h := range all {
		if got, want := vars.Penstock[name], h.Stats(); !reflect.DeepEqual(got, want) {
			t.Errorf("expvar has %+v for %s, want %+v", got, name, want)
		}
	}
}

func TestHostCounters(t *testing.T) {
	h, err := aio.New(aio.Config{Engine: aio.EngineThreads, Cache: aio.CacheBuffered})
	check(t, err)
	defer h.Close()
	all := handles{"aio": h}
	expectExports(t, all, `penstock_bytes_total{handle="aio",direction="write"} 0`)

	f, err := h.Create(filepath.Join(t.TempDir(), "data"))
	check(t, err)
	for _, off := range []int64{0, 5000} {
		_, err = f.WriteAt(make([]byte, 5000), off)
		check(t, err)
	}
	_, err = f.ReadAt(make([]byte, 300), 0)
	check(t, err)
	expectExports(t, all,
		`# TYPE penstock_bytes_total counter`,
		`penstock_requests_total{handle="aio",direction="read"} 1`,
		`penstock_requests_total{handle="aio",direction="write"} 2`,
		`penstock_bytes_total{handle="aio",direction="read"} 300`,
		`penstock_bytes_total{handle="aio",direction="write"} 10000`,
		`penstock_path_requests_total{handle="aio",path="threads"} 3`,
		`penstock_path_bytes_total{handle="aio",path="buffered"} 10300`,
		`penstock_errors_total{handle="aio"} 0`,
		`penstock_requests_in_flight{handle="aio"} 0`)

	check(t, readToHost(h, f.Name()))
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, err := f.StartRead(ctx, make([]byte, 1), 0).Wait(); !errors.Is(err, context.Canceled) {
		t.Fatalf("a cancelled read gave %v", err)
	}
	expectExports(t, all,
		`penstock_bytes_total{handle="aio",direction="read"} 10300`,
		`penstock_errors_total{handle="aio"} 1`)
}

func TestFallbackCounter(t *testing.T) {
	h, err := aio.New(aio.Config{})
	check(t, err)
	defer h.Close()
	f, err := h.Create(filepath.Join(t.TempDir(), "data"))
	check(t, err)
	// No file system takes this with O_DIRECT, but the reason given depends on which it is.
	request := f.StartWrite(t.Context(), make([]byte, 1<<20+1), 0)
	_, err = request.Wait()
	check(t, err)
	var lines []string
	for _, fallback := range request.Route().Fallbacks {
		lines = append(lines, fmt.Sprintf(`penstock_fallbacks_total{handle="aio",reason="%s"} 1`, fallback.Reason))
	}
	if lines == nil {
		t.Fatalf("no fallback on the route %s", request.Route())
	}
	expectExports(t, handles{"aio": h}, lines...)
}

func TestGPUCounters(t *testing.T) {
	cudadouble.Need(t)
	h, err := gds.New(gds.Config{Mode: gds.ModeStaged})
	check(t, err)
	defer h.Close()
	name := filepath.Join(t.TempDir(), "data")
	check(t, os.WriteFile(name, make([]byte, 70000), 0o600))
	check(t, readToGPU(h, name))

	pinned := h.Stats().PinnedBytes
	if pinned == 0 {
		t.Error("a staged read pinned nothing")
	}
	expectExports(t, handles{"gds": h},
		`penstock_bytes_total{handle="gds",direction="read"} 70000`,
		`penstock_path_bytes_total{handle="gds",path="staged"} 70000`,
		`penstock_errors_total{handle="gds"} 0`,
		fmt.Sprintf(`penstock_pinned_bytes{handle="gds"} %d`, pinned))
}
