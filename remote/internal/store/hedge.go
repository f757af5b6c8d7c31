package store

import (
	"context"
	"io"
	"net/http"
	"net/http/httptrace"
	"time"
)

// An attempt is one copy of a request.
type attempt struct {
	cancel context.CancelCauseFunc
	resp   *http.Response // its body is a *watchedBody
	err    error
}

// drop ends an attempt that has returned and is not used.
func (a *attempt) drop() {
	if a.err == nil {
		_ = a.resp.Body.Close()
	}
	a.cancel(nil)
}

// hedge returns the first answer to req. If that is late, it sends a spare copy and keeps the original waiting. Silence
// can mean a dead connection, which only a new request cures, or a cold object, which only waiting cures.
func (c *Client) hedge(req *http.Request) (*http.Response, error) {
	returned, written, over := make(chan *attempt), make(chan time.Time, 1), make(chan struct{})
	start := func() *attempt {
		ctx, cancel := context.WithCancelCause(req.Context())
		a := &attempt{cancel: cancel}
		go func() {
			a.resp, a.err = c.send(ctx, cancel, req, written)
			select {
			case returned <- a:
			case <-over:
				a.drop()
			}
		}()
		return a
	}
	original, spare := start(), &attempt{cancel: func(error) {}}
	var winner *attempt
	deadline, late := time.NewTimer(c.cfg.Timeout), time.NewTimer(c.cfg.Timeout)
	defer func() {
		close(over)
		deadline.Stop()
		late.Stop()
		for _, a := range []*attempt{original, spare} {
			if a != winner {
				a.cancel(nil)
			}
		}
	}()

	var sent time.Time // of the latest copy; connecting has a limit of its own, and is not counted
	spares, repeatable := 0, req.Method == http.MethodGet || req.Method == http.MethodHead
	patience := func() time.Duration { return c.patience(req) << min(max(spares-1, 0), maxTries) }
	for {
		select {
		case sent = <-written:
			if spares == 0 {
				deadline.Reset(c.cfg.Timeout)
			}
			late.Reset(patience())
		case <-late.C:
			if left := patience() - time.Since(sent); left > 0 { // other requests have shown the server to be slow
				late.Reset(left)
			} else if repeatable && !sent.IsZero() {
				spare.cancel(nil)
				spare = start()
				spares++
			}
		case <-deadline.C:
			return nil, stall{waited: c.cfg.Timeout}
		case a := <-returned:
			switch {
			case a == original && a.err != nil:
				return nil, a.err
			case a == original || a == spare && a.err == nil && a.resp.StatusCode < http.StatusInternalServerError && a.resp.StatusCode != http.StatusTooManyRequests:
				winner = a
				return a.resp, nil
			}
			a.drop()
			if a == spare {
				late.Reset(patience()) // it may have failed before it was written
			}
		}
	}
}

// patience returns how long req may wait for its next byte.
func (c *Client) patience(req *http.Request) time.Duration {
	switch {
	case req.Method != http.MethodGet && req.Method != http.MethodHead:
		return c.cfg.Timeout
	case req.Header.Get("Range") == "":
		return min(max(c.pace.patience(), firstPatience), c.cfg.Timeout)
	}
	return min(c.pace.patience(), c.cfg.Timeout)
}

// send waits for the first byte of the body too, since a pull-through mirror sends its headers before it has any.
func (c *Client) send(ctx context.Context, cancel context.CancelCauseFunc, req *http.Request, written chan<- time.Time) (*http.Response, error) {
	sent := make(chan time.Time, 1)
	trace := &httptrace.ClientTrace{WroteRequest: func(httptrace.WroteRequestInfo) {
		for _, to := range []chan<- time.Time{sent, written} {
			select {
			case to <- time.Now():
			default:
			}
		}
	}}
	began := time.Now()
	resp, err := c.cfg.Transport.RoundTrip(req.WithContext(httptrace.WithClientTrace(ctx, trace)))
	if err != nil {
		return nil, err
	}
	body := &watchedBody{ctx: ctx, cancel: cancel, client: c, req: req, body: resp.Body, began: began}
	if body.resumable = resp.Header.Get("Content-Range") != ""; !body.resumable {
		body.body = &limitedBody{resp.Body, MaxBodyBytes}
	}
	resp.Request, resp.Body = req, body
	if req.Method == http.MethodGet && resp.StatusCode/100 == 2 {
		first := make([]byte, 1)
		n, err := io.ReadFull(body.body, first)
		body.first, body.failure = first[:n], err
	}
	if len(sent) > 0 && ctx.Err() == nil { // a Transport of the caller's may not report the writing
		c.pace.wait.add(float64(time.Since(<-sent)), time.Now())
	}
	return resp, nil
}
