package cufileio

import (
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/penstock-go/penstock/internal/core/hostio"
	"github.com/penstock-go/penstock/internal/core/route"
	"github.com/penstock-go/penstock/internal/core/sysinfo"
)

const (
	// maxTrialBytes is above any piece of a plain request with the default settings.
	maxTrialBytes = 16 << 20
	// maxStreamTrialWait bounds what a stream's trial adds to a Start. The trial can be queued behind a
	// stream that the caller releases only after Start has returned.
	maxStreamTrialWait = time.Second
)

type deviceNumber struct{ major, minor uint32 }

func numberOf(f *hostio.File) (n deviceNumber) {
	n.major, n.minor = f.Disk()
	return n
}

// A disk keeps the trials of one file system with the session's GPU, so that all its files share them.
type disk struct {
	sysinfo.Volume

	mu     sync.Mutex
	trials map[Call]*trialRun
}

type trialRun struct {
	started time.Time
	done    chan struct{}
	verdict Verdict
}

func (r *trialRun) ended() bool {
	select {
	case <-r.done:
		return true
	default:
		return false
	}
}

func (s *Session) diskOf(f *hostio.File) *disk {
	n := numberOf(f)
	d, ok := s.disks.Load(n)
	if !ok {
		d, _ = s.disks.LoadOrStore(n, &disk{Volume: s.Host.Volume(n.major, n.minor), trials: map[Call]*trialRun{}})
	}
	return d.(*disk)
}

// verdictByTrial waits for the disk's trial of call, which it makes with f if there has been none.
func (d *disk) verdictByTrial(f *File, call Call) Verdict {
	// The least size that may go by DMA speaks for all that are larger.
	block := f.host.WriteAlign()
	size := d.POSIXMaxBytes&^(block-1) + block
	if size > maxTrialBytes {
		return Verdict{Path: route.CuFileCompat, Doubt: fmt.Errorf("posix_gds_min_kb in cufile.json keeps calls of up to %d bytes from DMA", d.POSIXMaxBytes)}
	}
	run := d.start(trial{f, call, size})
	if run == nil {
		return unprovenForNow(errors.New("the file has too little for a trial read"))
	}
	var late <-chan time.Time
	if call.Style == Streamed {
		late = time.After(maxStreamTrialWait - time.Since(run.started))
	}
	select {
	case <-run.done:
	case <-late:
	}
	if !run.ended() {
		return unprovenForNow(fmt.Errorf("a trial of %s is still waiting for other work on the GPU", call))
	}
	return run.verdict
}

// start returns the run that answers for t, or nil if there is none and t cannot be made.
func (d *disk) start(t trial) *trialRun {
	d.mu.Lock()
	defer d.mu.Unlock()
	if run := d.trials[t.call]; run != nil && (!run.ended() || run.verdict.holds()) {
		return run
	}
	if !t.file.host.Writable && !t.readsTheFile() {
		return nil
	}
	run := &trialRun{started: time.Now(), done: make(chan struct{})}
	d.trials[t.call] = run
	t.file.trials.Go(func() {
		run.verdict = t.run()
		close(run.done)
	})
	return run
}
