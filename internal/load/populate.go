package load

import (
	"sync"

	"github.com/penstock-go/penstock/internal/core/hostmem"
	"github.com/penstock-go/penstock/internal/target"
)

// Less than this is not worth a goroutine and a system call.
const minPopulatedBytes = 1 << 20

// populate gives the host memory of a job its pages, just ahead of the workers: a copy that faults takes half as long again
// as the two steps apart. It returns once the last range is under way, with what to wait for, or nil if there was none.
func (r *reader) populate(reads []target.Read) (pending *sync.WaitGroup) {
	for i := range reads {
		into := reads[i].Into.Host
		if len(into) < minPopulatedBytes || reads[i].Indirect() {
			continue
		}
		if pending == nil {
			pending = new(sync.WaitGroup)
		}
		r.populating <- struct{}{}
		pending.Go(func() {
			hostmem.Populate(into)
			<-r.populating
		})
	}
	return pending
}

// wait returns when nothing touches the job's memory any more.
func (j *job) wait() (int64, error) {
	if j.populated != nil {
		j.populated.Wait()
	}
	return j.request.Wait()
}

func (j *job) ended() bool {
	select {
	case <-j.request.Done():
		return true
	default:
		return false
	}
}
