package main

import (
	"bufio"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/ci/internal/program"
)

// serveVariable holds a folder, and makes this program a web server of it.
const serveVariable = "PENSTOCK_PERF_SERVE"

// A manner is how the server treats a request. It is the first element of the path.
type manner string

const (
	near     manner = "near"
	far      manner = "far"      // as an object store is
	failing  manner = "failing"  // far, and one request in twenty is refused or cut
	stalling manner = "stalling" // far, and one in twenty stalls, before its answer or within it
)

const (
	farDelay          = 30 * time.Millisecond
	farBytesPerSecond = 90e6
	faultOneIn        = 20
	stallTime         = 10 * time.Second
)

// A server is a process of its own, so that its CPU time and memory are not the loader's.
type server struct {
	Plain, Secure string // URLs
	Certificate   []byte

	session *program.Session
}

func (p *plan) startServer(ctx context.Context, m *model) (*server, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	s := &server{}
	if s.session, err = (program.Program{Name: self, Env: []string{serveVariable + "=" + m.Dir}}).Start(ctx); err != nil {
		return nil, err
	}
	p.cleanup.add(func() error {
		s.session.Stop()
		return nil
	})
	return s, json.Unmarshal([]byte(s.session.Version), s)
}

func (s *server) folder(how manner) string { return s.Plain + "/" + string(how) + "/" }

func (s *server) trust() (*tls.Config, error) {
	certificate, err := x509.ParseCertificate(s.Certificate)
	if err != nil {
		return nil, err
	}
	cfg := &tls.Config{RootCAs: x509.NewCertPool()}
	cfg.RootCAs.AddCert(certificate)
	return cfg, nil
}

// served is what the server has done since it was last asked.
type served struct{ Bytes, Requests, Faults int64 }

func (s *server) served() (served, error) {
	return program.Ask[served](s.session, true, program.Timeout)
}

type fileServer struct {
	dir                     string
	bytes, requests, faults atomic.Int64

	mu     sync.Mutex
	random *rand.Rand
}

// serveFolder answers each line of its input with a served, and ends with that input.
func serveFolder(dir string) error {
	files := &fileServer{dir: dir, random: rand.New(rand.NewPCG(1, 1))}
	routes := http.NewServeMux()
	routes.Handle("GET /{manner}/{name}", files)
	addHubRoutes(routes, files)
	plain, secure := httptest.NewServer(routes), httptest.NewTLSServer(routes)
	answer, err := json.Marshal(server{Plain: plain.URL, Secure: secure.URL, Certificate: secure.Certificate().Raw})
	for requests := bufio.NewScanner(os.Stdin); err == nil; {
		fmt.Printf("answer %s\n", answer)
		if !requests.Scan() {
			break
		}
		answer, err = json.Marshal(served{files.bytes.Swap(0), files.requests.Swap(0), files.faults.Swap(0)})
	}
	return err
}

func (s *fileServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.requests.Add(1)
	if how := manner(r.PathValue("manner")); how != near {
		time.Sleep(farDelay)
		paced := &pacedWriter{ResponseWriter: w, faultAt: -1}
		if !s.spoil(how, paced, r) {
			return
		}
		w = paced
	}
	file, err := os.Open(filepath.Join(s.dir, filepath.Base(r.PathValue("name"))))
	if err != nil {
		http.NotFound(w, r)
		return
	}
	defer func() { _ = file.Close() }() // it was only read
	w.Header().Set("ETag", `"1"`)
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", time.Time{}, file)
	n, _ := strconv.ParseInt(w.Header().Get("Content-Length"), 10, 64)
	s.bytes.Add(n)
}

// spoil gives the request its fault, if it gets one, and reports whether it is still to be answered.
func (s *fileServer) spoil(how manner, w *pacedWriter, r *http.Request) bool {
	s.mu.Lock()
	faulty, inBody, at := s.random.IntN(faultOneIn) == 0, s.random.IntN(2) == 0, s.random.Float64()
	s.mu.Unlock()
	if how == far || !faulty {
		return true
	}
	s.faults.Add(1)
	stall := func() {
		select {
		case <-time.After(stallTime):
		case <-r.Context().Done():
			panic(http.ErrAbortHandler)
		}
	}
	switch {
	case how == stalling && inBody:
		w.faultAt, w.fault = at, stall
	case how == stalling:
		stall()
	case inBody:
		w.faultAt, w.fault = at, func() { panic(http.ErrAbortHandler) }
	default:
		http.Error(w.ResponseWriter, "slow down", http.StatusServiceUnavailable)
		return false
	}
	return true
}

// A pacedWriter sends a file's bytes no sooner than a far connection would have them.
type pacedWriter struct {
	http.ResponseWriter
	faultAt float64 // the share of the body that comes before the fault; negative for none
	fault   func()
}

func (w *pacedWriter) ReadFrom(r io.Reader) (sent int64, err error) {
	const stepBytes = 256 << 10
	body, ok := r.(*io.LimitedReader)
	if !ok {
		return 0, errors.New("the body is not a part of a file")
	}
	for due := time.Now(); sent < body.N && err == nil; {
		n := min(stepBytes, body.N-sent)
		if w.faultAt >= 0 && float64(sent+n) > w.faultAt*float64(body.N) {
			began := time.Now()
			w.faultAt = -1
			w.fault()
			due = due.Add(time.Since(began))
		}
		due = due.Add(time.Duration(float64(n) / farBytesPerSecond * float64(time.Second)))
		time.Sleep(time.Until(due))
		n, err = io.CopyN(w.ResponseWriter, body.R, n)
		sent += n
	}
	return sent, err
}
