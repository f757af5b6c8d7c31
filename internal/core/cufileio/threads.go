package cufileio

import (
	"sync"

	"github.com/penstock-go/penstock/csrc/cufile"
)

// cuFile hands some work on GPU memory to threads of its own. Nobody can relax their capture mode, so beside
// a graph capture that work fails and ruins the graph. These rules keep the work on our threads.

const (
	// cuFile shares out a blocking call from 8 MiB on, unless cufile.json says otherwise.
	maxCallBytes = 4 << 20
	// parallelCalls is the number of threads among which it would have done so.
	parallelCalls = 4
	pageBytes     = 4096
)

// BatchesInline reports whether a batch runs e, which is for GPU memory, without cuFile's threads.
func BatchesInline(e cufile.BatchEntry, directFile bool) bool {
	aligned := (int64(e.Base)+e.BufferOffset|e.FileOffset|e.Size)%pageBytes == 0
	return directFile && aligned && e.Size <= BounceBytes
}

// Run finishes t with blocking calls, in parallel if it is large. within runs its argument with the context current.
func (t *Transfer) Run(lib cufile.Library, within func(func() error) error) {
	shares := t.share()
	var running sync.WaitGroup
	for i := range shares[1:] {
		running.Go(func() { shares[i+1].runAlone(lib, within) })
	}
	shares[0].runAlone(lib, within)
	running.Wait()
	for i := 0; i < len(shares) && t.Err == nil; i++ {
		t.N, t.Err = t.N+shares[i].N, shares[i].Err
	}
}

// share cuts t where no two writes have a block of the file in common.
func (t *Transfer) share() (shares []Transfer) {
	if t.Host || t.Size <= maxCallBytes {
		return []Transfer{*t}
	}
	each := t.Size/parallelCalls + maxCallBytes
	for done := int64(0); done < t.Size; {
		s := *t
		s.FileOffset += done
		s.BufferOffset += done
		s.Size = min(each-(s.FileOffset%maxCallBytes+each)%maxCallBytes, t.Size-done)
		shares = append(shares, s)
		done += s.Size
	}
	return shares
}

func (t *Transfer) runAlone(lib cufile.Library, within func(func() error) error) {
	t.Err = within(func() error {
		for t.Unfinished() {
			t.Step(lib)
		}
		return t.Err
	})
}
