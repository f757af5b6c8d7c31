//go:build linux

package model

import (
	"context"
	"errors"
	"flag"
	"io/fs"
	"os"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"pgregory.net/rapid"

	"github.com/penstock-go/penstock/internal/testkit"
)

const (
	// Lanes is the most jobs that run at once.
	Lanes = 4
	// MaxFileBytes bounds the file, and so a job's part of it.
	MaxFileBytes = 2 << 20
)

// A Session is a handle with the file open.
type Session struct {
	Move                         [Lanes]Mover
	Sync, CloseFile, CloseHandle func() error
}

// Explore runs the same seeded histories for every caller. The flags -rapid.seed, -rapid.checks and
// -rapid.steps ask for other ones, or more.
func Explore(t *testing.T, ways []Way, open func(name string) Session) {
	checks := 6
	if testing.Short() || testkit.Sanitized {
		checks = 2
	}
	if testing.Short() {
		checks *= 5 // rapid divides the number by five, and would be left with none
	}
	defaults := map[string]int{"rapid.seed": 1, "rapid.checks": checks, "rapid.steps": 20, "rapid.nofailfile": 1}
	flag.Visit(func(given *flag.Flag) { delete(defaults, given.Name) })
	for name, value := range defaults {
		testkit.Check(t, flag.Set(name, strconv.Itoa(value)))
	}
	rapid.Check(t, func(r *rapid.T) {
		m := &machine{t: t, ways: ways, open: open, file: NewFile(t, 1<<20+dice(r)(8192))}
		m.session = open(m.file.Name)
		defer func() { _ = m.session.CloseHandle() }() // after a failure
		r.Repeat(map[string]func(*rapid.T){
			"a: neighbours": m.neighbours, "b: past the end": m.pastTheEnd, "c: neighbours again": m.neighbours,
			"d: close": m.close, "e: cache": m.cache, "f: outside write": m.outsideWrite,
		})
		must(r, m.session.CloseHandle())
		m.file.Check(t)
	})
}

func dice(r *rapid.T) Dice { return func(n int) int { return rapid.IntRange(0, n-1).Draw(r, "roll") } }

func must(r *rapid.T, err error) {
	if err != nil {
		r.Fatal(err)
	}
}

type machine struct {
	t       *testing.T
	ways    []Way
	open    func(name string) Session
	file    *File
	session Session
	jobs    int
}

func (m *machine) job(r *rapid.T, lo, hi int) Job {
	j := dice(r).Job(m.ways, lo, hi)
	m.jobs++
	j.Noise = m.jobs * 7919 % (noiseBytes - MaxMemory) // rapid repeats itself, and a lost write would not show
	return j
}

// start runs a job on each of a few parts of the file, which meet anywhere.
func (m *machine) start(r *rapid.T, excused ...error) *errgroup.Group {
	var jobs []Job
	for lo, part := 0, len(m.file.Want)/Lanes; len(jobs) < Lanes; {
		hi := dice(r).Cuts(1, len(jobs)*part+part/2, (len(jobs)+1)*part)[0]
		jobs, lo = append(jobs, m.job(r, lo, hi)), hi
	}
	var group errgroup.Group
	for i, j := range jobs {
		group.Go(func() error {
			_, err := m.file.Run(j, m.session.Move[i], excused...)
			return err
		})
	}
	return &group
}

func (m *machine) neighbours(r *rapid.T) { must(r, m.start(r).Wait()) }

// pastTheEnd reads up to the end of the file, or extends it, perhaps leaving a hole.
func (m *machine) pastTheEnd(r *rapid.T) {
	size := len(m.file.Want)
	j := m.job(r, size-dice(r)(400_000), min(size+dice(r)(100_000), MaxFileBytes))
	j.Cancel = false
	_, err := m.file.Run(j, m.session.Move[0])
	must(r, err)
}

// close closes the file or the handle under running jobs, which then finish or are refused.
func (m *machine) close(r *rapid.T) {
	pause, fileFirst := time.Duration(dice(r)(2000))*time.Microsecond, dice(r)(2) == 1
	running := m.start(r, fs.ErrClosed)
	time.Sleep(pause)
	var closed error
	if fileFirst {
		closed = m.session.CloseFile()
	}
	closed = errors.Join(closed, m.session.CloseHandle())
	must(r, running.Wait())
	// Close may report a request whose own Wait had not yet been called.
	if closed != nil && !isExcused(closed, []error{fs.ErrClosed, context.Canceled}) {
		r.Fatal(closed)
	}
	m.session = m.open(m.file.Name)
}

// cache leaves a part of the file in the page cache, and the rest only on the disk.
func (m *machine) cache(r *rapid.T) {
	if err := m.session.Sync(); err != nil && !errors.Is(err, context.Canceled) {
		r.Fatal(err)
	}
	m.file.Check(m.t)
	cuts := dice(r).Cuts(2, 0, len(m.file.Want))
	testkit.Warm(m.t, m.file.Name, int64(cuts[0]), cuts[1]-cuts[0])
}

// outsideWrite leaves dirty pages, as another part of the program might.
func (m *machine) outsideWrite(r *rapid.T) {
	j := m.job(r, 0, len(m.file.Want))
	s := j.Spans[0]
	copy(m.file.Want[s.Off:][:s.Len], noise()[j.Noise:])
	plain, err := os.OpenFile(m.file.Name, os.O_WRONLY, 0)
	must(r, err)
	_, err = plain.WriteAt(m.file.Want[s.Off:][:s.Len], int64(s.Off))
	must(r, errors.Join(err, plain.Close()))
}
