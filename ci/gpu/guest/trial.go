//go:build linux && cgo

package main

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"

	"github.com/penstock-go/penstock/gds"
)

// A trial is one kind of call and what it needs.
type trial struct {
	dir     string
	size    int64
	random  *rand.ChaCha8
	once    func() // makes the call
	cleanup []func() error
	err     error // of preparing it
}

// failure unwinds a trial to attempt.
type failure struct{ error }

func check(err error) {
	if err != nil {
		panic(failure{err})
	}
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func attempt(f func()) (err error) {
	defer func() {
		switch stop := recover().(type) {
		case nil:
		case failure:
			err = stop.error
		default:
			panic(stop)
		}
	}()
	f()
	return nil
}

// prepare does what comes before a kind's call. The caller must finish the trial, even if it has failed.
func prepare(name, dir string, size int64) *trial {
	t := &trial{dir: dir, size: size, random: rand.NewChaCha8([32]byte{})}
	t.err = attempt(func() { t.once = kinds[name](t) })
	return t
}

// call makes the call and verifies its bytes. It can be repeated.
func (t *trial) call() error { return attempt(t.once) }

func (t *trial) finish() (err error) {
	for _, undo := range slices.Backward(t.cleanup) {
		err = errors.Join(err, undo())
	}
	return err
}

func (t *trial) atFinish(undo func() error) { t.cleanup = append(t.cleanup, undo) }

// fresh returns bytes that no earlier call has seen.
func (t *trial) fresh() []byte {
	data := make([]byte, t.size)
	must(t.random.Read(data))
	return data
}

func (t *trial) path() string { return filepath.Join(t.dir, "data") }

// store gives the trial's file new bytes.
func (t *trial) store() []byte {
	data := t.fresh()
	check(os.WriteFile(t.path(), data, 0o600))
	return data
}

func (t *trial) handle(mode gds.Mode) *gds.Handle {
	h := must(gds.New(gds.Config{Mode: mode}))
	t.atFinish(h.Close)
	return h
}

func (t *trial) buffer(h *gds.Handle) *gds.Buffer {
	b := must(h.Alloc(t.size))
	t.atFinish(b.Free)
	return b
}

// roundTrip has read fill b from the trial's file, and write store b in it, and verifies both.
func (t *trial) roundTrip(b *gds.Buffer, read, write func()) {
	want := t.store()
	read()
	got := make([]byte, t.size)
	check(b.CopyTo(got))
	same("the buffer", got, want)

	want = t.fresh()
	check(b.CopyFrom(want))
	write()
	same("the file", must(os.ReadFile(t.path())), want)
}

func same(what string, got, want []byte) {
	if !bytes.Equal(got, want) {
		check(fmt.Errorf("%s has the wrong bytes", what))
	}
}
