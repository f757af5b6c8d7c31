package servers

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httputil"
	"net/url"
	"sync"
	"testing"
)

// A Fault is a way in which a request can go wrong, and succeed the next time.
type Fault string

// The faults. A stall lasts until the client leaves.
const (
	SlowDown    Fault = "503"
	Internal    Fault = "500"
	TooMany     Fault = "429"
	Reset       Fault = "reset"
	Cut         Fault = "cut body"
	Stall       Fault = "stall"
	StalledBody Fault = "stalled body"
)

// Faults lists them all.
var Faults = []Fault{SlowDown, Internal, TooMany, Reset, Cut, Stall, StalledBody}

// Serve answers r as next would, but for the fault. One in the body comes after some bytes of it.
func (f Fault) Serve(w http.ResponseWriter, r *http.Request, next http.Handler, some int) {
	switch f {
	case SlowDown:
		http.Error(w, "<Error><Code>SlowDown</Code><Message>Reduce your request rate.</Message></Error>", http.StatusServiceUnavailable)
	case Internal:
		http.Error(w, "it went wrong", http.StatusInternalServerError)
	case TooMany:
		w.Header().Set("Retry-After", "0")
		w.WriteHeader(http.StatusTooManyRequests)
	case Stall:
		<-r.Context().Done()
		fallthrough
	case Reset:
		panic(http.ErrAbortHandler)
	default:
		next.ServeHTTP(&hooked{w, func(p []byte) (int, error) {
			if len(p) <= some {
				some -= len(p)
				return w.Write(p)
			}
			_, _ = w.Write(p[:some])
			_ = http.NewResponseController(w).Flush()
			if f == StalledBody {
				<-r.Context().Done()
			}
			panic(http.ErrAbortHandler)
		}}, r)
	}
}

// Faulty gives one request in oneIn a fault. The kinds take turns, and the seed decides the rest.
func Faulty(next http.Handler, seed uint64, oneIn int) http.Handler {
	var mu sync.Mutex
	var faults int
	random := rand.New(rand.NewPCG(seed, 0))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		faulty, fault, some := random.IntN(oneIn) == 0, Faults[faults%len(Faults)], random.IntN(1<<random.IntN(18))
		if faulty {
			faults++
		}
		mu.Unlock()
		if faulty {
			fault.Serve(w, r, next, some)
		} else {
			next.ServeHTTP(w, r)
		}
	})
}

// Proxy passes requests on with their Host, which a signature covers.
func Proxy(tb testing.TB, to string) http.Handler {
	u, err := url.Parse(to)
	if err != nil {
		tb.Fatal(err)
	}
	transport := &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64}
	tb.Cleanup(transport.CloseIdleConnections)
	return &httputil.ReverseProxy{
		Transport: transport, ErrorLog: silent,
		Rewrite: func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = u.Scheme, u.Host },
	}
}

// Flip changes the byte at off of a file, in every answer to a request for a range that has it.
func Flip(next http.Handler, off int) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var at int
		if _, err := fmt.Sscanf(r.Header.Get("Range"), "bytes=%d-", &at); err != nil {
			next.ServeHTTP(w, r)
			return
		}
		next.ServeHTTP(&hooked{w, func(p []byte) (int, error) {
			if at <= off && off < at+len(p) && w.Header().Get("Content-Range") != "" {
				p = bytes.Clone(p)
				p[off-at] ^= 1
			}
			at += len(p)
			return w.Write(p)
		}}, r)
	})
}
