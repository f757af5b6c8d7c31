package fusemount

import (
	"bufio"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"sync"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const (
	holdDeadline = 10 * time.Second
	// maxBackground bounds the reads that fill the page cache at once. FUSE's default of 12 would hide the client's depth.
	maxBackground = 256
)

// In init, so that no TestMain has to know of it.
func init() {
	text := os.Getenv(requestEnv)
	if text == "" {
		return
	}
	s := &server{released: make(chan struct{})}
	if err := json.Unmarshal([]byte(text), &s.request); err != nil {
		log.Fatal(err)
	}
	if err := s.serve(); err != nil {
		log.Fatal(err)
	}
	os.Exit(0)
}

type server struct {
	request
	released chan struct{} // closed when reads are no longer held
	release  sync.Once

	mu       sync.Mutex
	counts   Counts
	inFlight int
}

func (s *server) serve() error {
	root := &node{LoopbackNode: &fs.LoopbackNode{RootData: &fs.LoopbackRoot{Path: s.Backing}}, server: s}
	mount, err := fs.Mount(s.Dir, root, &fs.Options{MountOptions: fuse.MountOptions{
		DirectMount: true, AllowOther: os.Geteuid() == 0, FsName: s.Source, MaxBackground: maxBackground,
		Options: []string{"default_permissions"}, ExtraCapabilities: fuse.CAP_ATOMIC_O_TRUNC,
	}})
	if err != nil {
		_, err = fmt.Printf("%q\n", err.Error())
		return err
	}
	fmt.Print(mounted)
	for questions := bufio.NewScanner(os.Stdin); questions.Scan(); {
		s.mu.Lock()
		counts := s.counts
		s.mu.Unlock()
		_ = json.NewEncoder(os.Stdout).Encode(counts) // the test notices a missing answer
	}
	if err := mount.Unmount(); err != nil {
		_ = unix.Unmount(s.Dir, unix.MNT_DETACH)
		return fmt.Errorf("a file on the mount is still open: %w", err)
	}
	return nil
}

// read counts a read that is in flight for as long as it is delayed.
func (s *server) read(f *file, off int64, n int) {
	s.mu.Lock()
	s.inFlight++
	s.counts.Reads++
	s.counts.BytesRead += int64(n)
	s.counts.PeakReadsInFlight = max(s.counts.PeakReadsInFlight, s.inFlight)
	if off != f.next {
		s.counts.Seeks++
	}
	f.next = off + int64(n)
	enough := s.inFlight >= s.HoldReads
	s.mu.Unlock()

	if !enough {
		select {
		case <-s.released:
		case <-time.After(holdDeadline):
		}
	}
	s.release.Do(func() { close(s.released) })
	time.Sleep(s.Latency)

	s.mu.Lock()
	s.inFlight--
	s.mu.Unlock()
}
