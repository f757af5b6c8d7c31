package remote_test

import (
	"bytes"
	"errors"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/penstock-go/penstock/gds/safetensors"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/servers"
	"github.com/penstock-go/penstock/remote"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var (
	check = testkit.Check
	// model has two shards of 3 MiB, each of which takes several requests.
	model = servers.NewModel(1, 2, 6, 512, 1024)
	tiny  = servers.NewModel(2, 2, 2, 64, 256)
	first = servers.Shard(1, 2)
)

func open(t *testing.T, address string, opts *remote.Options) (*remote.FS, string) {
	t.Helper()
	fsys, name, err := remote.Open(t.Context(), address, opts)
	check(t, err)
	t.Cleanup(func() { check(t, fsys.Close()) })
	return fsys, name
}

func tryLoad(t *testing.T, address string, opts *remote.Options, loadOpts *safetensors.LoadOptions) (tensors map[string][]byte, err error) {
	fsys, name, err := remote.Open(t.Context(), address, opts)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, fsys.Close()) }()
	return servers.Load(t.Context(), fsys, name, loadOpts)
}

func loads(t *testing.T, address string, opts *remote.Options, want servers.Model) {
	t.Helper()
	got, err := tryLoad(t, address, opts, nil)
	check(t, err)
	want.Holds(t, got)
}

// fails returns the error of a load, which must match target, unless that is nil, and have the words.
func fails(t *testing.T, address string, opts *remote.Options, target error, words ...string) error {
	t.Helper()
	_, err := tryLoad(t, address, opts, nil)
	if target == nil {
		target = err
	}
	if err == nil {
		t.Fatalf("%s was loaded", address)
	}
	testkit.Fails(t, err, target, words...)
	return err
}

// isData tells a request for tensors from those for a header, which come before any for tensors.
func isData(r *http.Request) bool {
	return strings.Contains(r.Header.Get("Range"), "-") && !strings.HasPrefix(r.Header.Get("Range"), "bytes=0-")
}

// spoiled serves m, but for the requests for tensors, which spoil gets.
func spoiled(t *testing.T, m servers.Model, spoil func(w http.ResponseWriter, r *http.Request, files *servers.Files)) *servers.Server {
	files := servers.NewFiles(m.Files)
	return servers.Start(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if isData(r) {
			spoil(w, r, files)
		} else {
			files.ServeHTTP(w, r)
		}
	}))
}

// A logbook is a logger of every level.
type logbook struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logbook) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logbook) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(l, &slog.HandlerOptions{Level: slog.LevelDebug}))
}
