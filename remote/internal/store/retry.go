package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/penstock-go/penstock/internal/core/track"
)

const (
	firstBackOff, maxBackOff = 50 * time.Millisecond, 5 * time.Second
	maxTries                 = 10
	// An address at which nothing has ever answered is more likely wrong than down.
	maxFirstTries = 3
	// The Hub's quotas start anew every five minutes.
	maxAskedWait = 10 * time.Minute
)

// A transient is a failure after which another try may succeed.
type transient struct {
	error
	wait   time.Duration // what the server has asked for
	forAll bool          // it asks that of every request
}

func (t transient) Unwrap() error { return t.error }

// IsTransient reports whether another try may succeed.
func IsTransient(err error) bool { return errors.As(err, new(transient)) }

// tries counts the failures since the last progress.
type tries struct {
	client   *Client
	where    string
	timeout  time.Duration
	brief    bool // the caller has another way, so that waiting is not worth it
	failures int
	stalls   int
	deadline time.Time // zero until the first try
	asked    time.Duration
	// A few bytes are no progress, or a server that trickles would never be given up.
	stalledFor time.Duration
	bytes      int64 // since stalledFor was zero
}

// begin waits out a rate limit.
func (t *tries) begin(ctx context.Context) error {
	if t.deadline.IsZero() {
		t.deadline = time.Now().Add(t.timeout)
	}
	if until := t.client.pause.Load(); until != nil && time.Until(*until) > 0 && !t.brief {
		wait := time.Until(*until) + rand.N(firstBackOff)
		t.deadline = t.deadline.Add(wait)
		return sleep(ctx, wait)
	}
	return nil
}

// progress counts n bytes that have arrived.
func (t *tries) progress(n int) {
	t.failures, t.asked, t.deadline = 0, 0, time.Time{}
	if t.bytes += int64(n); float64(t.bytes) >= leastBytesPerSecond*t.timeout.Seconds() {
		t.stalledFor, t.bytes = 0, 0
	}
}

// failed returns nil, after a pause, if there is to be another try.
func (t *tries) failed(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return track.Cancelled(ctx)
	}
	cause, ok := errors.AsType[transient](err)
	if !ok {
		return err
	}
	if t.deadline.IsZero() {
		t.deadline = time.Now().Add(t.timeout)
	}
	backOff := min(firstBackOff<<t.failures, maxBackOff)
	wait := backOff/2 + rand.N(backOff/2)
	t.failures++
	if s, ok := errors.AsType[stall](err); ok {
		if t.stalls++; t.stalls > 2 { // one or two are more likely chance than a slow server
			t.client.pace.relax(s)
		}
		t.stalledFor += s.waited
		wait = 0
	}
	t.asked += cause.wait
	t.deadline = t.deadline.Add(cause.wait)
	wait += cause.wait
	neverReached := errors.As(err, new(Unreachable)) && !t.client.answered.Load()
	switch {
	case t.brief && (t.failures == maxFirstTries || cause.wait > 0):
		return gaveUp{cause.error}
	case t.asked > maxAskedWait:
		return gaveUp{fmt.Errorf("asked to wait %v, which is more than %v: %w", t.asked, maxAskedWait, cause.error)}
	case neverReached && t.failures == maxFirstTries:
		return gaveUp{cause.error}
	case t.failures == maxTries || time.Until(t.deadline) <= wait || t.stalledFor >= t.timeout:
		return gaveUp{fmt.Errorf("gave up at try %d: %w", max(t.failures, t.stalls), cause.error)}
	}
	if until, pause := time.Now().Add(cause.wait), t.client.pause.Load(); cause.forAll && (pause == nil || until.After(*pause)) {
		t.client.pause.Store(&until)
	}
	t.client.cfg.Logger.Log(ctx, t.client.levelOf(cause.wait), "trying again", "address", t.where, "in", wait.Round(time.Millisecond), "cause", cause.Error())
	return sleep(ctx, wait)
}

// levelOf makes a warning of a wait that someone would notice, once for all the requests that share it.
func (c *Client) levelOf(wait time.Duration) slog.Level {
	until, now := c.warnedUntil.Load(), time.Now()
	if wait >= 2*time.Second && (until == nil || now.After(*until)) && c.warnedUntil.CompareAndSwap(until, new(now.Add(wait))) {
		return slog.LevelWarn
	}
	return slog.LevelDebug
}

// A gaveUp is a transient failure that has lasted.
type gaveUp struct{ error }

func (g gaveUp) Unwrap() error { return g.error }

// Unavailable reports whether err says that the server is not to be had, rather than that it refuses.
func Unavailable(err error) bool {
	return errors.As(err, new(gaveUp)) || errors.As(err, new(Unreachable))
}

// A lastFailure is why tries were given up. What comes just after that fails at once, or each of the thousands of reads
// that a load may have queued would go through all its own tries.
type lastFailure struct{ last atomic.Pointer[failure] }

type failure struct {
	of    string
	err   error
	until time.Time
}

func (l *lastFailure) note(of string, err error) {
	if errors.As(err, new(gaveUp)) {
		l.last.Store(&failure{of, err, time.Now().Add(time.Second)})
	}
}

func (l *lastFailure) recent(of string) error {
	if f := l.last.Load(); f != nil && f.of == of && time.Now().Before(f.until) {
		return f.err
	}
	return nil
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return track.Cancelled(ctx)
	}
}

// Retry calls once until it succeeds or fails for good. A timeout other than zero replaces the client's, and bounds the
// whole of each try.
func (c *Client) Retry(ctx context.Context, where string, timeout time.Duration, once func(context.Context) error) error {
	t := tries{client: c, where: where, timeout: cmp.Or(timeout, c.cfg.Timeout)}
	return t.run(ctx, timeout > 0, once)
}

// RetryBriefly is Retry for a caller that can do without the answer. It makes a few tries within ten seconds, and does
// not wait out a rate limit.
func (c *Client) RetryBriefly(ctx context.Context, where string, timeout time.Duration, once func(context.Context) error) error {
	t := tries{client: c, where: where, timeout: min(cmp.Or(timeout, c.cfg.Timeout), 10*time.Second), brief: true}
	return t.run(ctx, true, once)
}

func (t *tries) run(ctx context.Context, bounded bool, once func(context.Context) error) error {
	for {
		if err := t.begin(ctx); err != nil {
			return err
		}
		try, cancel := ctx, context.CancelFunc(func() {})
		if bounded {
			try, cancel = context.WithDeadline(ctx, t.deadline)
		}
		err := once(try)
		if err != nil && try.Err() != nil {
			err = transient{error: stall{waited: t.timeout}}
		}
		cancel()
		if err == nil {
			return nil
		}
		if err = t.failed(ctx, err); err != nil {
			return err
		}
	}
}

var exhaustedQuota = regexp.MustCompile(`\br=0\s*;\s*t=(\d+)`)

// askedWait reads the Hub's RateLimit, or Retry-After in either of its forms.
func askedWait(h http.Header) time.Duration {
	text, extra := h.Get("Retry-After"), time.Duration(0)
	if m := exhaustedQuota.FindStringSubmatch(h.Get("RateLimit")); m != nil {
		text, extra = m[1], time.Second // it is rounded down
	}
	if seconds, err := strconv.ParseUint(text, 10, 32); err == nil {
		return time.Duration(seconds)*time.Second + extra
	}
	until, err := http.ParseTime(text)
	if err != nil {
		return 0
	}
	if now, err := http.ParseTime(h.Get("Date")); err == nil { // the two clocks may differ
		return max(until.Sub(now), 0)
	}
	return max(time.Until(until), 0)
}
