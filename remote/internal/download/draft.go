// Package download copies a file from a server to the disk, so that its final name never leads to wrong or partial bytes.
//
// Each writer has a draft of its own, because locks do not reach other machines on every file system. A draft takes bytes in
// any order, is hashed by reading it back, and records what it holds, so that another process can resume it after a kill.
package download

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/core/digest"
)

// A Source is one version of a file.
type Source struct {
	Size int64
	// Version is the same only for the same bytes. If it is empty, nothing is resumed.
	Version string
	Digest  digest.Digest
	Read    func(ctx context.Context, off, n int64) (io.ReadCloser, error)
}

// A Draft is a file that is being downloaded. Any goroutine may write to it.
type Draft struct {
	source  Source
	file    *os.File
	hold    *os.File // shows other processes that the writer lives
	resumed bool

	mu      sync.Mutex
	changed sync.Cond // of any field below
	written stretches
	sum     hash.Hash // nil without a digest
	hashed  int64
	err     error // puts the bytes in doubt
	halted  bool

	stop       chan struct{}
	background sync.WaitGroup
}

// Begin makes a draft in dir. It takes over what a killed process has left there of the same version.
func Begin(dir string, source Source) (*Draft, error) {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	d := &Draft{source: source, stop: make(chan struct{})}
	d.changed.L = &d.mu
	if err := d.open(dir); err != nil {
		return nil, err
	}
	if source.Digest.Stated() {
		d.sum = source.Digest.New(source.Size)
		d.background.Go(d.hashInOrder)
	}
	d.background.Go(d.keepJournal)
	return d, nil
}

// Source returns what the draft is a copy of.
func (d *Draft) Source() Source { return d.source }

// Missing returns how many bytes have not been written.
func (d *Draft) Missing() int64 {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.source.Size - d.written.bytes()
}

// Write takes bytes of the source. Bytes that come a second time must equal the first, which may have been hashed.
func (d *Draft) Write(p []byte, off int64) error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.err != nil || d.halted {
		return cmp.Or(d.err, fs.ErrClosed)
	}
	all := stretch{off, off + int64(len(p))}
	gaps := d.written.gaps(all)
	for _, known := range gaps.gaps(all) {
		first := make([]byte, known.End-known.Start)
		if _, err := d.file.ReadAt(first, known.Start); err != nil {
			return err
		}
		if !bytes.Equal(first, p[known.Start-off:known.End-off]) {
			return d.fail(fmt.Errorf("the server sent the bytes at offset %d twice, and they differ: %w", known.Start, digest.ErrMismatch))
		}
	}
	for _, gap := range gaps {
		if _, err := d.file.WriteAt(p[gap.Start-off:gap.End-off], gap.Start); err != nil {
			return err
		}
		d.written = d.written.with(gap)
	}
	d.changed.Broadcast()
	return nil
}

// fail puts the draft in doubt, and returns the first cause of that. The caller has the lock.
func (d *Draft) fail(err error) error {
	if d.err == nil {
		d.err = err
		d.changed.Broadcast()
	}
	return d.err
}

// hashInOrder follows the writes as far as there is no gap, so that little is left to do when the last has come.
func (d *Draft) hashInOrder() {
	buf := make([]byte, min(d.source.Size, 256<<10))
	d.mu.Lock()
	defer d.mu.Unlock()
	for d.err == nil && !d.halted && d.hashed < d.source.Size {
		ready := io.NewSectionReader(d.file, d.hashed, min(d.written.prefix()-d.hashed, 32<<20))
		if ready.Size() == 0 {
			d.changed.Wait()
			continue
		}
		d.mu.Unlock()
		n, err := io.CopyBuffer(d.sum, ready, buf)
		d.mu.Lock()
		if d.hashed += n; err == nil && n < ready.Size() {
			err = fmt.Errorf("%s was cut short by another program: %w", d.file.Name(), io.ErrUnexpectedEOF)
		}
		if err != nil {
			_ = d.fail(err)
		}
	}
	d.changed.Broadcast()
}

// keepJournal also keeps the disk busy, so that the last sync is short.
func (d *Draft) keepJournal() {
	var recorded int64
	for tick := time.Tick(100 * time.Millisecond); ; {
		select {
		case <-tick:
			recorded = d.record(recorded)
		case <-d.stop:
			return
		}
	}
}

// record writes the journal if the draft has more than recorded bytes, and returns how many it has. It syncs first, so that
// the journal is true after a power cut.
func (d *Draft) record(recorded int64) int64 {
	d.mu.Lock()
	written := slices.Clone(d.written)
	d.mu.Unlock()
	if written.bytes() == recorded {
		return recorded
	}
	err := d.file.Sync()
	if err == nil {
		_, err = d.file.WriteAt(written.encode(), d.source.Size)
	}
	if err != nil { // a later sync would not report it again
		d.mu.Lock()
		defer d.mu.Unlock()
		_ = d.fail(err)
	}
	return written.bytes()
}

// Verify waits for the hash of a draft that is whole, and compares it.
func (d *Draft) Verify(ctx context.Context) error {
	defer context.AfterFunc(ctx, func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.changed.Broadcast()
	})()
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.written.prefix() < d.source.Size {
		return fmt.Errorf("%s is not whole: %w", d.file.Name(), fs.ErrInvalid)
	}
	for d.sum != nil && d.err == nil && d.hashed < d.source.Size {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		d.changed.Wait()
	}
	if d.sum != nil && d.err == nil {
		if err := d.source.Digest.Compare(d.sum.Sum(nil)); err != nil {
			return d.fail(err)
		}
	}
	return d.err
}

// halt stops the draft's goroutines, and returns what has gone wrong with it.
func (d *Draft) halt() error {
	d.mu.Lock()
	if !d.halted {
		d.halted = true
		close(d.stop)
		d.changed.Broadcast()
	}
	d.mu.Unlock()
	d.background.Wait()
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.err
}

// Publish gives a draft that has passed Verify its final name, and ends it. prepare is given the file's final size and time,
// just before that.
func (d *Draft) Publish(name string, prepare func(fs.FileInfo) error) (err error) {
	defer func() {
		if d.release(); err != nil {
			_ = os.Remove(d.file.Name()) // it is of no use without its journal
		}
	}()
	if err := errors.Join(d.halt(), d.file.Truncate(d.source.Size), d.file.Sync(), os.MkdirAll(filepath.Dir(name), 0o777)); err != nil {
		return err
	}
	info, err := d.file.Stat()
	if err != nil {
		return err
	}
	if err := prepare(info); err != nil {
		return err
	}
	if err := os.Rename(d.file.Name(), name); err != nil {
		return err
	}
	return commit.FS{}.SyncDir(filepath.Dir(name))
}

// Suspend ends a draft that is not published. It keeps the file for a later process, unless its bytes are in doubt.
func (d *Draft) Suspend() {
	if d.halt() != nil || d.source.Version == "" || d.record(0) == 0 || d.halt() != nil {
		_ = os.Remove(d.file.Name())
	}
	d.release()
}

// Discard ends a draft that is not published, and deletes it.
func (d *Draft) Discard() {
	_ = d.halt()
	_ = os.Remove(d.file.Name()) // a later download removes what is left
	d.release()
}

// release closes the files. All that matters has been synced.
func (d *Draft) release() {
	_ = d.file.Close()
	_ = d.hold.Close()
}
