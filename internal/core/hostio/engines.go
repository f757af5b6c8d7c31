package hostio

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/penstock-go/penstock/internal/core/engine"
	"github.com/penstock-go/penstock/internal/core/route"
)

// Engines gives the workers of one handle their queues.
type Engines struct {
	cfg  Config
	open func(engine.Kind, int) (engine.Queue, error)

	mu       sync.Mutex
	choices  []engine.Kind // best first; one that fails is dropped
	spare    []queue
	fallback *route.Fallback
	closed   bool
}

type queue struct {
	engine.Queue
	kind     engine.Kind
	fallback *route.Fallback
}

// NewEngines takes a resolved Config. A forced engine has every queue opened now, so that a limit is
// met here and not in the middle of a transfer. An automatic one costs nothing until it is needed.
func (s *System) NewEngines(cfg Config) (*Engines, error) {
	e := &Engines{cfg: cfg, open: s.OpenEngine, choices: engine.Preferred()}
	if cfg.Engine == engine.Auto {
		return e, nil
	}
	for range cfg.Parallelism {
		q, err := e.open(cfg.Engine, cfg.QueueDepth)
		if err != nil {
			return nil, errors.Join(fmt.Errorf("engine %s: %w", cfg.Engine, err), e.Close())
		}
		e.spare = append(e.spare, queue{Queue: q, kind: cfg.Engine})
	}
	return e, nil
}

// AddStandby makes sure that one worker more than Parallelism can have a queue. If a forced engine has none
// to give, the other workers do all the work.
func (e *Engines) AddStandby() bool {
	if e.cfg.Engine == engine.Auto {
		return true
	}
	q, err := e.open(e.cfg.Engine, e.cfg.QueueDepth)
	if err != nil {
		return false
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.spare = append(e.spare, queue{Queue: q, kind: e.cfg.Engine})
	return true
}

// Kind returns the engine that the next queue will have.
func (e *Engines) Kind() engine.Kind {
	if e.cfg.Engine != engine.Auto {
		return e.cfg.Engine
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.closed {
		return e.choices[0]
	}
	return e.next().kind
}

// take is called at most once by each worker.
func (e *Engines) take() queue {
	e.mu.Lock()
	defer e.mu.Unlock()
	q := e.next()
	e.spare = e.spare[1:]
	return q
}

// next returns the first spare queue, opening one if need be. The last choice is threads, which cannot fail.
func (e *Engines) next() queue {
	var refusals []string
	for len(e.spare) == 0 {
		kind := e.choices[0]
		q, err := e.open(kind, e.cfg.QueueDepth)
		if err != nil {
			refusals = append(refusals, fmt.Sprintf("%s: %v", kind, err))
			e.fallback = &route.Fallback{Reason: route.EngineUnavailable, Detail: strings.Join(refusals, "; ")}
			e.choices = e.choices[1:]
			continue
		}
		e.spare = append(e.spare, queue{q, kind, e.fallback})
	}
	return e.spare[0]
}

// Close releases the queues that no worker took.
func (e *Engines) Close() error {
	e.mu.Lock()
	defer e.mu.Unlock()
	// Destroying a kernel AIO context sleeps for some milliseconds, so they go together.
	errs := make([]error, len(e.spare))
	var wg sync.WaitGroup
	for i, q := range e.spare {
		wg.Go(func() { errs[i] = q.Close() })
	}
	wg.Wait()
	e.spare, e.closed = nil, true
	return errors.Join(errs...)
}
