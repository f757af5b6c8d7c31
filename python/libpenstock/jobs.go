//go:build linux && cgo

package main

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"time"
)

// A job is one call from Python, running on a goroutine of its own so that Python can handle Ctrl-C meanwhile.
type job struct {
	moved atomic.Int64 // bytes, for the progress line

	cancel context.CancelFunc
	done   chan struct{}
	answer []byte // JSON, set before done is closed
}

type jobID int64

// nothing is the result of a call that has none.
type nothing struct{}

var (
	calls = map[string]func(context.Context, *job, []byte) (any, error){} // written only by init functions
	jobs  sync.Map                                                        // of jobID to *job
)

// register adds a call. When ctx ends the call should return soon, and once it returns it must not touch Python's memory.
func register[Request, Result any](name string, call func(ctx context.Context, j *job, request Request) (Result, error)) {
	calls[name] = func(ctx context.Context, j *job, encoded []byte) (any, error) {
		var request Request
		decoder := json.NewDecoder(bytes.NewReader(encoded))
		decoder.DisallowUnknownFields()
		if err := decoder.Decode(&request); err != nil {
			return nil, fmt.Errorf("%s: %w: %w", name, err, fs.ErrInvalid)
		}
		return call(ctx, j, request)
	}
}

// startJob runs a brief job on the caller's thread, since waking another and being woken by it can take longer than the job.
func startJob(id jobID, name string, request []byte, brief bool) {
	ctx, cancel := context.WithCancel(context.Background())
	j := &job{cancel: cancel, done: make(chan struct{})}
	jobs.Store(id, j)
	run := func() {
		defer close(j.done)
		result, err := j.run(ctx, name, request)
		j.answer = encodeAnswer(result, err)
	}
	if brief {
		run()
	} else {
		go run()
	}
}

func (j *job) run(ctx context.Context, name string, request []byte) (result any, err error) {
	defer reportPanic(&err)
	call, known := calls[name]
	if !known {
		return nil, fmt.Errorf("the library has no call %q: %w", name, fs.ErrInvalid)
	}
	return call(ctx, j, request)
}

// reportPanic is deferred on every goroutine that this package starts, since a panic there would end the interpreter.
func reportPanic(err *error) {
	if p := recover(); p != nil {
		*err = fmt.Errorf("a bug in Penstock: %v\n%s", p, debug.Stack())
	}
}

func encodeAnswer(result any, err error) []byte {
	if err == nil {
		var answer []byte
		if answer, err = json.Marshal(map[string]any{"result": result}); err == nil {
			return answer
		}
	}
	answer, _ := json.Marshal(map[string]failure{"error": classify(err)}) // strings and a number cannot fail
	return answer
}

// findJob returns a job that has already failed for a number that is unknown.
func findJob(id jobID) *job {
	if j, found := jobs.Load(id); found {
		return j.(*job)
	}
	j := &job{cancel: func() {}, done: make(chan struct{}), answer: encodeAnswer(nil, fmt.Errorf("the call has ended: %w", fs.ErrClosed))}
	close(j.done)
	return j
}

// wait returns the answer, or nil after the timeout.
func (j *job) wait(timeout time.Duration) []byte {
	select {
	case <-j.done:
		return j.answer
	default:
	}
	select {
	case <-j.done:
		return j.answer
	case <-time.After(timeout):
		return nil
	}
}

func endJob(id jobID) (answer []byte) {
	j := findJob(id)
	j.cancel()
	<-j.done
	jobs.Delete(id)
	return j.answer
}
