package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A request that waits far longer than the others is dropped and made again.
	leastPatience = 100 * time.Millisecond
	// This is for a server that has not been timed yet.
	firstPatience = time.Second
)

// waits keeps the longest that a server has lately left a request waiting, and then answered. A mean would not do: a busy
// server has a few waits far above it, and to drop those requests only makes it busier.
type waits struct{ longest atomic.Pointer[wait] }

type wait struct {
	took  time.Duration
	ended time.Time
}

// faded returns how much the wait still counts for.
func (w *wait) faded(now time.Time) time.Duration {
	const fading = 10 * time.Second // after which it counts half
	return time.Duration(float64(w.took) * float64(fading) / float64(fading+max(now.Sub(w.ended), 0)))
}

func (w *waits) add(took time.Duration, now time.Time) {
	if old := w.longest.Load(); old == nil || took > old.faded(now) {
		w.longest.CompareAndSwap(old, &wait{took, now})
	}
}

func (w *waits) patience() time.Duration {
	longest := w.longest.Load()
	if longest == nil {
		return firstPatience
	}
	return max(2*longest.faded(time.Now()), leastPatience)
}

// A stall is the error of a request that a watch has ended.
type stall struct{ after time.Duration }

func (s stall) Error() string {
	return fmt.Sprintf("the server sent nothing for %v", s.after.Round(time.Millisecond))
}

// A watch ends a request whose server falls silent. It is the answer's body too. Only the time in which we wait for the
// server counts: neither connecting, which has its own limit, nor the caller's time between two reads.
type watch struct {
	ctx    context.Context
	cancel context.CancelCauseFunc
	client *Client
	try    try
	least  time.Duration // of patience
	body   io.ReadCloser

	mu       sync.Mutex // the transport arms it from a goroutine of its own
	timer    *time.Timer
	armed    time.Time // zero while it is not waiting for the server
	sent     bool      // the request needs no more arming
	excused  bool      // this wait has had more time
	patience time.Duration
}

func (c *Client) watch(req *http.Request) *watch {
	w := &watch{client: c, try: tryOf(req.Context())}
	if req.Header.Get("Range") == "" { // a listing takes longer than a range, and counts against a quota
		w.least = firstPatience
	}
	w.reconsider()
	ctx, cancel := context.WithCancelCause(req.Context())
	w.cancel = cancel
	w.ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { w.arm(false) }})
	// A Transport of the caller's may never report that.
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(c.cfg.Timeout, w.expire)
	return w
}

// reconsider follows what the other requests have shown of the server since this one began.
func (w *watch) reconsider() {
	doublings := max(w.try.stalls-1, 0) // one stall is more likely chance than a slow server
	w.patience = min(max(w.client.waits.patience(), w.least)<<doublings, max(w.try.left, time.Millisecond))
}

func (w *watch) expire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	waited := time.Since(w.armed)
	w.reconsider()
	switch {
	case w.armed.IsZero() && !w.sent:
		w.cancel(stall{w.client.cfg.Timeout})
	case w.armed.IsZero(): // the wait has just ended
	case waited < w.patience:
		w.timer.Reset(w.patience - waited)
	case waited > w.patience+leastPatience/4 && !w.excused:
		// This process has been held up, by a CPU quota perhaps, and may not have looked at its sockets.
		w.excused = true
		w.timer.Reset(leastPatience)
	default:
		w.cancel(stall{waited})
	}
}

func (w *watch) arm(forBody bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if forBody || !w.sent {
		w.armed, w.excused = time.Now(), false
		w.timer.Reset(w.patience)
	}
}

func (w *watch) disarm(failed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	if now := time.Now(); !w.armed.IsZero() && !failed {
		w.client.waits.add(now.Sub(w.armed), now)
	}
	w.armed, w.sent = time.Time{}, true
}

// cause returns the stall, if that is why err came.
func (w *watch) cause(err error) error {
	if s, ok := errors.AsType[stall](context.Cause(w.ctx)); ok {
		return s
	}
	return err
}

func (w *watch) Read(p []byte) (int, error) {
	w.arm(true)
	n, err := w.body.Read(p)
	w.disarm(n == 0)
	if err == nil || err == io.EOF || errors.Is(err, errTooLong) {
		return n, err
	}
	return n, transient{error: fmt.Errorf("the answer broke off: %s", w.cause(err).Error()), stalled: w.cause(nil) != nil}
}

func (w *watch) Close() error {
	defer w.cancel(nil)
	return w.body.Close()
}

// MaxBodyBytes bounds every answer that is not a range: a listing's page, metadata or an error.
const MaxBodyBytes = 64 << 20

var errTooLong = fmt.Errorf("the answer is longer than the limit of %d bytes", MaxBodyBytes)

type limitedBody struct {
	io.ReadCloser
	left int
}

func (b *limitedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if b.left -= n; b.left < 0 {
		return 0, errTooLong
	}
	return n, err
}
