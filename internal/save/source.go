// Package save is the one path by which tensors reach storage: for a file, a folder of shards, a stream and a rank's part of
// a checkpoint. A [Source] holds the bytes, takes the snapshot, and writes and sums them through a [storage.Store]. A [Model]
// adds the order of steps that replaces a model in its folder.
package save

import (
	"errors"
	"fmt"
	"io/fs"
	"iter"
	"sync"

	"github.com/penstock-go/penstock/internal/core/gpu"
	"github.com/penstock-go/penstock/internal/target"
	"github.com/penstock-go/penstock/internal/tensor"
)

// Batches gives the bytes of all the tensors of a save, in their order and cut anywhere.
type Batches = iter.Seq2[[]tensor.Data, error]

// A Source is the bytes of one save. It is for one goroutine at a time, and ends with Close.
type Source struct {
	from     target.Target
	batches  Batches
	data     []tensor.Data // by tensor; nil for a stream
	snapshot Snapshot
	held     []*gpu.View // kept from Free until the release

	released chan struct{}
	release  func()

	forPlace, forSnapshot ticket
}

func newSource(from target.Target, place string, snapshot Snapshot) *Source {
	s := &Source{from: from, snapshot: snapshot, released: make(chan struct{})}
	s.release = sync.OnceFunc(func() {
		for _, v := range s.held {
			v.Release()
		}
		close(s.released)
	})
	s.forPlace, s.forSnapshot = joinLines(place, snapshot)
	return s
}

// Stream returns the source of tensors that are never all in memory. place is as for [Hold].
func Stream(from target.Target, place string, batches Batches) (*Source, error) {
	if batches == nil {
		return nil, fmt.Errorf("a stream needs batches: %w", fs.ErrInvalid)
	}
	s := newSource(from, place, Snapshot{})
	s.batches = batches
	return s, nil
}

// Hold returns the source of tensors in memory, which cannot be freed until they are released. It keeps nothing of the
// slice. The saves that name one place, if that is not empty, are written in the order of these calls.
func Hold(from target.Target, place string, tensors []tensor.Tensor, snapshot Snapshot) (_ *Source, err error) {
	var held []*gpu.View
	defer func() {
		for i := 0; i < len(held) && err != nil; i++ {
			held[i].Release()
		}
	}()
	var total int64
	data := make([]tensor.Data, len(tensors))
	for i, t := range tensors {
		err := checkMemory(from, t.Data)
		size := tensor.Memory(t.Data).Len()
		if err == nil && size != t.Size() {
			err = fmt.Errorf("its dtype and shape make %d bytes, but it has %d: %w", t.Size(), size, fs.ErrInvalid)
		}
		if view := gpu.Unseal(t.GPU); err == nil && t.GPU != nil {
			if err = view.Acquire(); err == nil {
				held = append(held, view)
			}
		}
		if err != nil {
			return nil, fmt.Errorf("tensor %q: %w", tensor.Clip(t.Name), err)
		}
		data[i], total = t.Data, total+size
	}
	if err := snapshot.check(total); err != nil {
		return nil, err
	}
	s := newSource(from, place, snapshot)
	s.data, s.held = data, held
	s.batches = func(yield func([]tensor.Data, error) bool) { yield(s.data, nil) }
	return s, nil
}

func checkMemory(from target.Target, d tensor.Data) (err error) {
	switch {
	case d.Strides != nil:
		err = errors.New("it has Strides, and a save takes only packed memory")
	case d.GPU != nil && d.Host != nil:
		err = errors.New("it has both GPU and host memory")
	case d.GPU != nil && from.GPU == nil:
		err = errors.New("it is on a GPU, which needs a gds.Handle")
	default:
		return nil
	}
	return fmt.Errorf("%w: %w", err, fs.ErrInvalid)
}

// Released is closed once the tensors' memory is no longer read.
func (s *Source) Released() <-chan struct{} { return s.released }

// Release ends the use of the tensors' memory.
func (s *Source) Release() { s.release() }

// Close releases the tensors, and lets the next save have the place and the snapshot.
func (s *Source) Close() {
	s.release()
	s.data, s.held, s.batches = nil, nil, nil
	s.forSnapshot.leave()
	s.forPlace.leave()
}
