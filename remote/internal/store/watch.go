package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"sync"
	"time"
)

const (
	// A request that waits far longer than the others is dropped and made again.
	leastPatience = 100 * time.Millisecond
	// This is for a server that has not been timed yet.
	firstPatience = time.Second
)

// waits learns how long a server leaves a request waiting, as TCP learns its time-out.
type waits struct {
	mu              sync.Mutex
	mean, deviation time.Duration
}

func (w *waits) add(longest time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.mean == 0 {
		w.mean = longest
	}
	w.deviation += ((longest - w.mean).Abs() - w.deviation) / 4
	w.mean += (longest - w.mean) / 8
}

func (w *waits) patience() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.mean == 0 {
		return firstPatience
	}
	return max(3*w.mean+4*w.deviation, leastPatience)
}

// A stall is the error of a request that a watch has ended.
type stall struct{ after time.Duration }

func (s stall) Error() string {
	return fmt.Sprintf("the server sent nothing for %v", s.after.Round(time.Millisecond))
}

// A watch ends a request whose server falls silent. It is the answer's body too. Only the time in which we wait for the
// server counts: neither connecting, which has its own limit, nor the caller's time between two reads.
type watch struct {
	ctx      context.Context
	cancel   context.CancelCauseFunc
	client   *Client
	patience time.Duration
	body     io.ReadCloser

	mu      sync.Mutex // the transport arms it from a goroutine of its own
	timer   *time.Timer
	armed   time.Time // zero while it is not waiting for the server
	sent    bool      // the request needs no more arming
	excused bool      // this wait has had more time
	longest time.Duration
}

func (c *Client) watch(req *http.Request) *watch {
	ctx, patience := req.Context(), c.waits.patience()
	if req.Header.Get("Range") == "" { // a listing takes longer than a range, and counts against a quota
		patience = max(patience, firstPatience)
	}
	try := tryOf(ctx)
	w := &watch{client: c, patience: min(patience<<try.stalls, max(try.left, time.Millisecond))}
	ctx, w.cancel = context.WithCancelCause(ctx)
	w.ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) { w.arm(false) }})
	// A Transport of the caller's may never report that.
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer = time.AfterFunc(c.cfg.Timeout, w.expire)
	return w
}

func (w *watch) expire() {
	w.mu.Lock()
	defer w.mu.Unlock()
	waited := time.Since(w.armed)
	switch {
	case w.armed.IsZero() && !w.sent:
		w.cancel(stall{w.client.cfg.Timeout})
	case w.armed.IsZero() || waited < w.patience: // the wait has just ended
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

func (w *watch) disarm() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.timer.Stop()
	if !w.armed.IsZero() {
		w.longest = max(w.longest, time.Since(w.armed))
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
	w.disarm()
	if err == nil || err == io.EOF || errors.Is(err, errTooLong) {
		return n, err
	}
	return n, transient{error: fmt.Errorf("the answer broke off: %s", w.cause(err).Error()), stalled: w.cause(nil) != nil}
}

func (w *watch) Close() error {
	if w.ctx.Err() == nil {
		w.client.waits.add(max(w.longest, time.Microsecond))
	}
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
