package store

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"
)

const (
	// An answer's rate is judged each time that its reader has waited this long in all.
	rateWindow = time.Second
	// An answer below this rate trickles, whatever the others do.
	leastBytesPerSecond = 2 << 10
)

// A stall is the error of a request that was ended because its server was silent, or nearly so.
type stall struct {
	waited time.Duration
	bytes  int64 // that came in that time
}

func (s stall) Error() string {
	if s.bytes > 0 {
		return fmt.Sprintf("the server trickles: it sent %d bytes in %v", s.bytes, s.waited.Round(time.Millisecond))
	}
	return fmt.Sprintf("the server sent nothing for %v", s.waited.Round(time.Millisecond))
}

// A watchedBody ends an answer that falls silent or trickles. Only the time spent in Read counts, so that a slow caller
// is not taken for a slow server.
type watchedBody struct {
	ctx       context.Context
	cancel    context.CancelCauseFunc
	client    *Client
	req       *http.Request
	body      io.ReadCloser
	resumable bool   // it is a range, so ending it loses nothing
	first     []byte // read ahead, and not yet returned
	failure   error  // for the next Read

	began  time.Time
	total  int64
	window stall // since the rate was last judged

	mu      sync.Mutex // shared with the timer
	timer   *time.Timer
	armed   time.Time // zero outside Read
	excused bool      // this wait has been given more time
}

func (b *watchedBody) Read(p []byte) (n int, err error) {
	switch {
	case len(b.first) > 0:
		n = copy(p, b.first)
		b.first = b.first[n:]
		return n, nil
	case b.failure != nil:
		err = b.failure
	default:
		b.arm()
		n, err = b.body.Read(p)
		b.count(n, b.disarm())
	}
	if err == nil || err == io.EOF || errors.Is(err, errTooLong) {
		return n, err
	}
	if s, ok := errors.AsType[stall](context.Cause(b.ctx)); ok {
		return n, transient{error: s}
	}
	return n, transient{error: fmt.Errorf("the answer broke off: %s", err.Error())}
}

// count takes the outcome of one read, and ends the answer if it has been too slow.
func (b *watchedBody) count(n int, waited time.Duration) {
	if n == 0 || b.req.Method != http.MethodGet {
		return
	}
	pace := &b.client.pace
	pace.wait.add(float64(waited), time.Now())
	b.total += int64(n)
	b.window = stall{b.window.waited + waited, b.window.bytes + int64(n)}
	if b.window.waited < rateWindow {
		return
	}
	lowest := float64(leastBytesPerSecond)
	if b.resumable {
		lowest = max(lowest, pace.lowestRate())
	}
	if float64(b.window.bytes) < lowest*b.window.waited.Seconds() {
		b.failure = b.window
		b.cancel(b.window)
	}
	b.window = stall{}
	b.reportRate()
}

// reportRate leaves out short answers, whose time is mostly the delay.
func (b *watchedBody) reportRate() {
	if took := time.Since(b.began); b.total >= 256<<10 && took > 0 {
		b.client.pace.rate.add(float64(b.total)/took.Seconds(), time.Now())
	}
}

func (b *watchedBody) arm() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.armed, b.excused = time.Now(), false
	if patience := b.client.patience(b.req); b.timer == nil {
		b.timer = time.AfterFunc(patience, b.expire)
	} else {
		b.timer.Reset(patience)
	}
}

func (b *watchedBody) disarm() (waited time.Duration) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.timer.Stop()
	waited, b.armed = time.Since(b.armed), time.Time{}
	return waited
}

func (b *watchedBody) expire() {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch waited, patience := time.Since(b.armed), b.client.patience(b.req); {
	case b.armed.IsZero(): // the wait has just ended
	case waited < patience:
		b.timer.Reset(patience - waited)
	case waited > patience+leastPatience/4 && !b.excused:
		// This process has been held up, by a CPU quota perhaps, and may not have looked at its sockets.
		b.excused = true
		b.timer.Reset(leastPatience)
	default:
		b.cancel(stall{waited: waited})
	}
}

func (b *watchedBody) Close() error {
	defer b.cancel(nil)
	b.reportRate()
	return b.body.Close()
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
