package cufile

import (
	"sync"
	"sync/atomic"
	"time"

	raw "github.com/penstock-go/penstock/csrc/cufile"
)

// maxBatchCalls is the threads that one callBatch holds.
const maxBatchCalls = 8

// A callBatch runs entries as blocking calls. It stands in for a batch that cuFile would give to its own
// threads, where it would ruin any graph capture, and for one that writes partial blocks.
type callBatch struct {
	ended     chan raw.BatchEvent
	running   sync.WaitGroup
	cancelled atomic.Bool
}

func (d *Driver) startCalls(transfers []transfer) *callBatch {
	b := &callBatch{ended: make(chan raw.BatchEvent, len(transfers))}
	waiting := make(chan *transfer, len(transfers))
	for i := range transfers {
		waiting <- &transfers[i]
	}
	close(waiting)
	for range min(len(transfers), maxBatchCalls) {
		b.running.Go(func() {
			for t := range waiting {
				if !b.cancelled.Load() {
					d.runBlocking(t)
					b.ended <- raw.BatchEvent{Tag: t.Tag, Bytes: t.N, Err: t.Err}
				}
			}
		})
	}
	return b
}

// status is the Status of cuFile's batch, for an atLeast of 0 or 1.
func (b *callBatch) status(atLeast int, events []raw.BatchEvent, timeout time.Duration) (n int) {
	if atLeast > 0 {
		select {
		case events[0] = <-b.ended:
			n++
		case <-time.After(timeout):
		}
	}
	for ; n < len(events) && len(b.ended) > 0; n++ {
		events[n] = <-b.ended
	}
	return n
}

// cancel returns when no call is running.
func (b *callBatch) cancel() {
	b.cancelled.Store(true)
	b.running.Wait()
}
