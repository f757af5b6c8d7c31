package remote_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httptrace"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/servers"
	"github.com/penstock-go/penstock/remote"
)

// A timedServer is a transport on a simulated clock. timing says how a request is answered.
type timedServer struct {
	files  *servers.Files
	timing func(r *http.Request, bytes int) timing
}

type timing struct {
	headers, firstByte time.Duration
	bytesPerSecond     int // zero for no limit
	answered           func()
}

func (s timedServer) RoundTrip(r *http.Request) (*http.Response, error) {
	httptrace.ContextClientTrace(r.Context()).WroteRequest(httptrace.WroteRequestInfo{})
	answer := httptest.NewRecorder()
	s.files.ServeHTTP(answer, r)
	resp, how := answer.Result(), s.timing(r, answer.Body.Len())
	wait := func(d time.Duration) error {
		select {
		case <-time.After(d):
			return nil
		case <-r.Context().Done():
			return r.Context().Err()
		}
	}
	resp.Body = io.NopCloser(readFunc(func(p []byte) (int, error) {
		took := how.firstByte
		if how.firstByte = 0; how.bytesPerSecond > 0 {
			p, took = p[:min(len(p), how.bytesPerSecond/50)], took+time.Second/50
		}
		if err := wait(took); err != nil {
			return 0, err
		}
		if how.answered != nil {
			how.answered()
		}
		return answer.Body.Read(p)
	}))
	return resp, wait(how.headers + 10*time.Millisecond)
}

type readFunc func([]byte) (int, error)

func (f readFunc) Read(p []byte) (int, error) { return f(p) }

// timedLoad returns the simulated time that a load of the model takes, and its requests.
func timedLoad(t *testing.T, how func(r *http.Request, bytes int) timing) (took time.Duration, requests int32, err error) {
	var count atomic.Int32
	server := timedServer{servers.NewFiles(model.Files), func(r *http.Request, bytes int) timing {
		count.Add(1)
		return how(r, bytes)
	}}
	synctest.Test(t, func(t *testing.T) {
		began := time.Now()
		var got map[string][]byte
		if got, err = tryLoad(t, "http://127.0.0.1:1/", &remote.Options{Transport: server}, nil); err == nil {
			model.Holds(t, got)
		}
		took = time.Since(began)
	})
	return took, count.Load(), err
}

// The server starts again for each request, until one has stayed for its answer.
func TestAServerThatIsSlowToStart(t *testing.T) {
	for _, cold := range []timing{{headers: 15 * time.Second}, {firstByte: 15 * time.Second}, {headers: 28 * time.Second}} {
		for _, onlyData := range []bool{false, true} {
			var warm atomic.Bool
			cold.answered = func() { warm.Store(true) }
			took, _, err := timedLoad(t, func(r *http.Request, _ int) timing {
				if warm.Load() || !strings.HasSuffix(r.URL.Path, first) || onlyData && !isData(r) {
					return timing{}
				}
				return cold
			})
			if err != nil || took > cold.headers+cold.firstByte+time.Second {
				t.Errorf("%+v took %v: %v", cold, took, err)
			}
		}
	}
}

func TestATricklingConnectionIsReplaced(t *testing.T) {
	for _, rate := range []int{800, 50_000} {
		var slow atomic.Bool
		took, _, err := timedLoad(t, func(_ *http.Request, bytes int) timing {
			if bytes > 1<<20 && !slow.Swap(true) {
				return timing{bytesPerSecond: rate}
			}
			return timing{bytesPerSecond: 50e6}
		})
		if err != nil || took > 2*time.Second {
			t.Errorf("with one connection of %d bytes a second, it took %v: %v", rate, took, err)
		}
	}
}

func TestAServerThatOnlyTricklesIsGivenUp(t *testing.T) {
	took, _, err := timedLoad(t, func(*http.Request, int) timing { return timing{bytesPerSecond: 800} })
	if testkit.Fails(t, err, err, "trickles"); err == nil || took > 2*time.Minute {
		t.Errorf("it took %v: %v", took, err)
	}
}

func TestAThinLineKeepsItsConnections(t *testing.T) {
	_, fast, err := timedLoad(t, func(*http.Request, int) timing { return timing{} })
	check(t, err)
	_, slow, err := timedLoad(t, func(*http.Request, int) timing { return timing{bytesPerSecond: 10_000} })
	if err != nil || slow > 2*fast {
		t.Errorf("it took %d requests in place of %d: %v", slow, fast, err)
	}
}
