package engine

import "sync"

// threads gives each op in flight a goroutine that blocks in the system call.
type threads struct {
	ops      chan Op
	results  chan Completion
	done     []Completion
	inFlight int
	started  int
	running  sync.WaitGroup
}

// NewThreads returns a queue of the thread engine, which every machine has.
func NewThreads(depth int) Queue {
	return &threads{ops: make(chan Op, depth), results: make(chan Completion, depth)}
}

func (t *threads) Push(op Op) {
	if t.inFlight++; t.inFlight > t.started {
		t.started++
		t.running.Go(func() {
			for op := range t.ops {
				n, err := Do(op)
				t.results <- Completion{op.Tag, n, err}
			}
		})
	}
	t.ops <- op
}

func (t *threads) Submit() {}

func (t *threads) Wait(atLeast int) []Completion {
	t.done = t.done[:0]
	for len(t.done) < atLeast || len(t.results) > 0 {
		t.done = append(t.done, <-t.results)
	}
	t.inFlight -= len(t.done)
	return t.done
}

func (t *threads) Close() error {
	close(t.ops)
	t.running.Wait()
	return nil
}
