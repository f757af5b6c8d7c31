//go:build linux && cgo

package main

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"sync"
)

// An objectID stands, in Python, for something that outlives a call, such as an open model.
type objectID int64

type object struct {
	value io.Closer
	inUse sync.RWMutex
}

var objects sync.Map // of objectID to *object

func init() {
	register("close", func(_ context.Context, _ *job, request struct{ Object objectID }) (nothing, error) {
		return nothing{}, closeObject(request.Object)
	})
}

// keepObject holds a value until Python closes or drops its number.
func keepObject(id objectID, value io.Closer) { objects.Store(id, &object{value: value}) }

// useObject returns a value, which stays open until done is called.
func useObject[T io.Closer](id objectID) (value T, done func(), err error) {
	if found, ok := objects.Load(id); ok {
		o := found.(*object)
		if value, ok = o.value.(T); ok && o.inUse.TryRLock() {
			return value, o.inUse.RUnlock, nil
		}
	}
	return value, nil, fmt.Errorf("it was used after it was closed: %w", fs.ErrClosed)
}

// closeObject waits for the calls that use the object. It does nothing for one that is closed.
func closeObject(id objectID) error {
	found, ok := objects.LoadAndDelete(id)
	if !ok {
		return nil
	}
	o := found.(*object)
	o.inUse.Lock() // for good, so that a call which has just found the object fails
	return o.value.Close()
}
