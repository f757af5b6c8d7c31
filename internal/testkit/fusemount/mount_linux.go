package fusemount

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/penstock-go/penstock/internal/testkit"
)

// FUSE is the right to mount a FUSE file system.
const FUSE testkit.Facility = "fuse"

// Options say how a mount differs from a local disk. It never has fallocate, O_TMPFILE or asynchronous direct I/O, and
// takes up to 128 KiB in one request.
type Options struct {
	Latency time.Duration // of each read and write
	// HoldReads keeps the first reads waiting until this many have arrived, or for ten seconds. So a client that can
	// have so many in flight is seen to, however busy the machine is.
	HoldReads int

	NoRename     bool
	NoTruncate   bool // ftruncate fails, and O_TRUNC at open works
	NoMmap       bool // and no page cache
	WriteInOrder bool // a write must begin at the end of the file
	// CachesLikeNFS keeps failed lookups until their folder is opened, and attributes until their file is, as an NFS client
	// with default options does for up to a minute.
	CachesLikeNFS bool

	Source string // its name in the mount table, such as "mountpoint-s3"
}

// Counts are what the server has seen.
type Counts struct {
	Reads, PeakReadsInFlight int
	BytesRead                int64
	// Seeks counts the reads that did not begin where the last one on that descriptor ended.
	Seeks int
}

// A Mount lasts as long as its test.
type Mount struct {
	Dir     string // the mount point
	Backing string // the folder that holds its files

	tb      testing.TB
	options Options
	ask     io.WriteCloser
	answers *bufio.Reader
}

// A request is what the server is started with.
type request struct {
	Options
	Dir, Backing string
}

const (
	requestEnv = "PENSTOCK_TEST_FUSE_SERVER"
	mounted    = "mounted\n"
)

// New mounts an empty folder, or ends the test.
func New(tb testing.TB, o Options) *Mount {
	tb.Helper()
	return mount(tb, o, tb.TempDir())
}

// Again mounts the same files a second time, with caches of its own, as another machine would.
func (m *Mount) Again() *Mount {
	m.tb.Helper()
	return mount(m.tb, m.options, m.Backing)
}

func mount(tb testing.TB, o Options, backing string) *Mount {
	tb.Helper()
	m := &Mount{Dir: tb.TempDir(), Backing: backing, tb: tb, options: o}
	text, err := json.Marshal(request{o, m.Dir, m.Backing})
	testkit.Check(tb, err)
	self, err := os.Executable()
	testkit.Check(tb, err)
	server := exec.Command(self)
	server.Env = append(os.Environ(), requestEnv+"="+string(text), "GORACE=atexit_sleep_ms=0")
	server.Stderr = os.Stderr
	m.ask, err = server.StdinPipe()
	testkit.Check(tb, err)
	answers, err := server.StdoutPipe()
	testkit.Check(tb, err)
	m.answers = bufio.NewReader(answers)
	testkit.Check(tb, server.Start())
	// The server unmounts at the end of its input, and so also if the test is killed.
	tb.Cleanup(func() {
		testkit.Check(tb, m.ask.Close())
		testkit.Check(tb, server.Wait())
	})
	if answer, err := m.answers.ReadString('\n'); err != nil {
		tb.Fatalf("the FUSE server did not answer: %v", err)
	} else if answer != mounted {
		testkit.Lacks(tb, FUSE, "%s", answer)
	}
	return m
}

// File makes a file behind the mount's back, so that none of it is cached, and returns its name on the mount.
func (m *Mount) File(name string, data []byte) string {
	m.tb.Helper()
	testkit.Check(m.tb, os.WriteFile(filepath.Join(m.Backing, name), data, 0o644))
	return filepath.Join(m.Dir, name)
}

// Counts returns the counts since the mount was made.
func (m *Mount) Counts() (c Counts) {
	m.tb.Helper()
	_, err := fmt.Fprintln(m.ask)
	testkit.Check(m.tb, err)
	answer, err := m.answers.ReadBytes('\n')
	testkit.Check(m.tb, err)
	testkit.Check(m.tb, json.Unmarshal(answer, &c))
	return c
}
