package fetch_test

import (
	"context"
	"io"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/testkit"
)

// A network is a streaming source that takes simulated time, and writes no byte.
type network struct {
	delay              time.Duration
	connection, shared float64 // bytes a second

	mu         sync.Mutex
	random     *rand.Rand
	free       time.Time // when the shared line is
	open, most int
	calls      int
}

func (*network) Size() int64                                 { return 1 << 50 }
func (*network) Close() error                                { return nil }
func (*network) ReadAt(context.Context, []byte, int64) error { return io.ErrNoProgress }

func (n *network) ReadRange(context.Context, int64, int64) (io.ReadCloser, error) {
	n.mu.Lock()
	n.open++
	n.calls++
	n.most = max(n.most, n.open)
	jitter := time.Duration(n.random.Int64N(int64(n.delay/8 + 1)))
	n.mu.Unlock()
	time.Sleep(n.delay + jitter)
	return answer{n}, nil
}

type answer struct{ *network }

func (a answer) Read(p []byte) (int, error) {
	at := func(rate float64) time.Duration { return time.Duration(float64(len(p)) / rate * 1e9) }
	a.mu.Lock()
	a.free = time.Now().Add(max(time.Until(a.free), 0) + at(a.shared))
	wait := max(time.Until(a.free), at(a.connection))
	a.mu.Unlock()
	time.Sleep(wait)
	return len(p), nil
}

func (a answer) Close() error {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.open--
	return nil
}

// rate reads as the loader does: 16 requests at a time, each with a part of four files.
func (n *network) rate(t *testing.T, bytes int) float64 {
	h, err := aio.New(aio.Config{})
	testkit.Check(t, err)
	buf := make([]byte, 64<<20) // never touched
	ranges := make([]aio.Range, 4)
	for i := range ranges {
		f, err := h.OpenSource("simulated", n)
		testkit.Check(t, err)
		ranges[i] = aio.Range{File: f, Buf: buf}
	}
	began := time.Now()
	var pending []*aio.Request
	for range bytes / len(ranges) / len(buf) {
		if pending = append(pending, h.StartReadRanges(t.Context(), ranges)); len(pending) == 16 {
			<-pending[0].Done()
			pending = pending[1:]
		}
	}
	testkit.Check(t, h.Close())
	return float64(bytes) / time.Since(began).Seconds()
}

// The clock is simulated, so these do not depend on the machine.
func TestTheWidthSuitsTheServer(t *testing.T) {
	for name, c := range map[string]struct {
		network      *network
		bytes        int
		atLeast      float64
		mostRequests int
	}{
		"an object store":         {&network{delay: 30 * time.Millisecond, connection: 90e6, shared: 1e12}, 16 << 30, 9e9, 512},
		"a small model from it":   {&network{delay: 30 * time.Millisecond, connection: 90e6, shared: 1e12}, 4 << 30, 5e9, 512},
		"one behind 25 Gbit/s":    {&network{delay: 30 * time.Millisecond, connection: 90e6, shared: 3e9}, 16 << 30, 2.55e9, 200},
		"one on another coast":    {&network{delay: 150 * time.Millisecond, connection: 30e6, shared: 1e9}, 16 << 30, 0.8e9, 200},
		"a thin line":             {&network{delay: 20 * time.Millisecond, connection: 90e6, shared: 12e6}, 1 << 30, 11.5e6, 48},
		"a server on the machine": {&network{delay: 100 * time.Microsecond, connection: 3e9, shared: 34e9}, 16 << 30, 33e9, 48},
	} {
		synctest.Test(t, func(t *testing.T) {
			c.network.random = rand.New(rand.NewPCG(1, 2))
			rate := c.network.rate(t, c.bytes)
			if rate < c.atLeast || c.network.most > c.mostRequests {
				t.Errorf("%s: %.3g bytes a second, by up to %d requests", name, rate, c.network.most)
			}
			if each := c.bytes / c.network.calls; c.network.connection > 1e9 && each < 40<<20 {
				t.Errorf("%s: a request is for %d bytes", name, each)
			}
		})
	}
}
