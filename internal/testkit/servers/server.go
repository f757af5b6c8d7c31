// Package servers has the servers that tests of remote sources talk to, all on loopback: files, a stand-in for the
// Hugging Face Hub, the real MinIO, and faults to put before any of them.
package servers

import (
	"bytes"
	"crypto/sha512"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

var silent = log.New(io.Discard, "", 0)

// Isolation returns the variables under which no default server is contacted, and none of the user's settings or
// caches is used. home is an empty folder.
func Isolation(home string) []string {
	const nobody = "http://127.0.0.1:1"
	return []string{
		"HF_ENDPOINT=" + nobody, "HF_HOME=" + home, "HF_HUB_DISABLE_TELEMETRY=1", "HF_HUB_DISABLE_UPDATE_CHECK=1",
		"AWS_ENDPOINT_URL=" + nobody, "AWS_ACCESS_KEY_ID=nobody", "AWS_SECRET_ACCESS_KEY=no-secret", "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + filepath.Join(home, "config"), "AWS_SHARED_CREDENTIALS_FILE=" + filepath.Join(home, "credentials"),
	}
}

// Isolate puts the test under [Isolation], and returns the home.
func Isolate(tb testing.TB) string {
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		for _, prefix := range []string{"HF_", "HUGGING", "TRANSFORMERS_", "AWS_"} {
			if strings.HasPrefix(name, prefix) {
				tb.Setenv(name, "") // which restores it in the end
				_ = os.Unsetenv(name)
			}
		}
	}
	home := tb.TempDir()
	for _, pair := range Isolation(home) {
		name, value, _ := strings.Cut(pair, "=")
		tb.Setenv(name, value)
	}
	return home
}

// A Server keeps its requests, and counts the bytes of its answers.
type Server struct {
	*httptest.Server
	Sent atomic.Int64

	mu       sync.Mutex
	requests []*http.Request
}

// Start serves h for as long as the test lasts.
func Start(tb testing.TB, h http.Handler) *Server {
	s := unstarted(tb, h)
	s.Start()
	return s
}

// StartTLS is Start with a certificate that nobody trusts.
func StartTLS(tb testing.TB, h http.Handler) *Server {
	s := unstarted(tb, h)
	s.StartTLS()
	return s
}

func unstarted(tb testing.TB, h http.Handler) *Server {
	s := &Server{}
	s.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.requests = append(s.requests, r.Clone(r.Context()))
		s.mu.Unlock()
		h.ServeHTTP(&hooked{w, func(p []byte) (int, error) {
			s.Sent.Add(int64(len(p)))
			return w.Write(p)
		}}, r)
	}))
	s.Config.ErrorLog = silent
	tb.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return s
}

// Requests returns those since the last call.
func (s *Server) Requests() []*http.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	all := s.requests
	s.requests = nil
	return all
}

// Ranges counts the requests for ranges since the last call, and the bytes that they ask for. A request that resumes
// another is left out, as a busy machine can make any seem to stall.
func (s *Server) Ranges() (requests, bytes int) {
	seen := map[string]bool{}
	for _, r := range s.Requests() {
		var first, last int
		_, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-%d", &first, &last)
		if key := fmt.Sprint(r.URL.Path, " ", last); err == nil && !seen[key] {
			seen[key] = true
			requests++
			bytes += last - first + 1
		}
	}
	return requests, bytes
}

type hooked struct {
	http.ResponseWriter
	write func([]byte) (int, error)
}

func (h *hooked) Write(p []byte) (int, error) { return h.write(p) }
func (h *hooked) Unwrap() http.ResponseWriter { return h.ResponseWriter }

// Files is a web server's files, by path without the first slash. They have ranges and a strong ETag, which looks like a SHA-256 and is none.
type Files struct{ byName sync.Map }

type file struct {
	content []byte
	etag    string
}

// NewFiles returns files with these contents.
func NewFiles(contents map[string][]byte) *Files {
	f := &Files{}
	for name, content := range contents {
		f.Put(name, content)
	}
	return f
}

// Put adds or replaces a file.
func (f *Files) Put(name string, content []byte) {
	f.byName.Store(name, file{content, fmt.Sprintf(`"%x"`, sha512.Sum512_256(content))})
}

func (f *Files) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	found, ok := f.byName.Load(strings.TrimPrefix(r.URL.Path, "/"))
	if !ok {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("ETag", found.(file).etag)
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(found.(file).content))
}
