// Package ranks lets the processes of a job, which share nothing but a folder, commit a checkpoint together.
//
// Each rank writes its shard and then its record into a hidden folder, whose name only this job and this save have.
// Whoever finds all the records there checks the pieces and renames the folder. That rename is the commit.
package ranks

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/penstock-go/penstock/internal/core/commit"
	"github.com/penstock-go/penstock/internal/core/track"
	"github.com/penstock-go/penstock/internal/record"
)

// A Job is one rank's view of the ranks that have met.
type Job struct {
	Place
	rank, world int
	id          string
	roster      *os.File // held, to show that the job is alive

	mu    sync.Mutex
	saves map[string]int // begun, by name
	// committing keeps this rank's next record back while it moves a checkpoint.
	committing sync.Mutex
}

// Meet returns when every rank has called it. prepare runs on rank 0, before any rank can save.
//
// A launcher's own ids repeat, and files that a dead job left look like any others. So rank 0 calls with a new id, each
// rank answers that call with a new word of its own, and goes on only when rank 0's roster quotes that word.
func Meet(ctx context.Context, at Place, rank, world int, prepare func() error) (_ *Job, err error) {
	if rank < 0 || rank >= world || world > record.MaxWorld {
		return nil, fmt.Errorf("there is no rank %d in a world of %d: %w", rank, world, fs.ErrInvalid)
	}
	if err := commit.FSOf(ctx).MakeDir(at.Work); err != nil {
		return nil, err
	}
	inOrder, err := commit.Probe(at.Work)
	if err != nil {
		return nil, err
	} else if inOrder {
		return nil, fmt.Errorf("a checkpoint's headers are written last, and %w", commit.ErrInOrder)
	}
	j := &Job{Place: at, rank: rank, world: world, saves: map[string]int{}}
	if rank > 0 {
		err = j.answer(ctx)
	} else if err = prepare(); err == nil {
		err = j.call(ctx)
	}
	if err == nil {
		j.roster, err = commit.Hold(at.rosterOf(j.id))
	}
	if err != nil {
		return nil, err
	}
	return j, nil
}

// Close lets others take the job for dead, once all its ranks have closed or ended.
func (j *Job) Close() error { return j.roster.Close() }

const idDigits = 16

func newID() string {
	var id [idDigits / 2]byte
	_, _ = rand.Read(id[:]) // it cannot fail
	return fmt.Sprintf("%x", id)
}

const rosterPrefix = "job-"

func (p Place) rosterOf(id string) string { return filepath.Join(p.Work, rosterPrefix+id) }

func (j *Job) noteOf(rank int) string { return filepath.Join(j.Work, "rank-"+strconv.Itoa(rank)) }

// A note is rank 0's call, or another's answer.
type note struct {
	id, word string
	world    int
}

// noCall is the id that a rank answers before there is any.
const noCall = "none"

func (j *Job) readNote(rank int) (n note) {
	text, _ := os.ReadFile(j.noteOf(rank)) // what cannot be read has not been said
	if _, err := fmt.Sscan(string(text), &n.id, &n.word, &n.world); err != nil {
		return note{}
	}
	return n
}

func (j *Job) writeNote(ctx context.Context, word string) error {
	return commit.FSOf(ctx).WriteFile(j.noteOf(j.rank), fmt.Appendln(nil, j.id, word, j.world))
}

func (j *Job) call(ctx context.Context) error {
	j.id = newID()
	words := make([]string, j.world)
	words[0] = j.id
	if j.world > 1 {
		if err := j.writeNote(ctx, j.id); err != nil {
			return err
		}
	}
	for wait := j.poller(); ; {
		var missing []int
		for rank := 1; rank < j.world; rank++ {
			if words[rank] != "" {
				continue
			}
			switch n := j.readNote(rank); {
			case n.id != j.id:
				missing = append(missing, rank)
			case n.world != j.world:
				return fmt.Errorf("rank %d is in a world of %d, and rank 0 in one of %d: %w", rank, n.world, j.world, fs.ErrInvalid)
			default:
				words[rank] = n.word
			}
		}
		if len(missing) == 0 {
			return commit.FSOf(ctx).WriteFile(j.rosterOf(j.id), []byte(strings.Join(words, "\n")+"\n"))
		}
		if n := j.readNote(0); n.id != j.id && n.id != "" {
			return fmt.Errorf("another process has come as rank 0. A folder takes one job at a time, and each process needs a rank of its own: %w", fs.ErrInvalid)
		}
		if err := wait(ctx); err != nil {
			return j.absent(missing, err)
		}
	}
}

func (j *Job) answer(ctx context.Context) error {
	word := newID()
	for wait := j.poller(); ; {
		// The call is read first: by the time of rank 0's next call, the roster of its last is there.
		id := cmp.Or(j.readNote(0).id, j.id, noCall)
		roster, _ := os.ReadFile(j.rosterOf(j.id)) // there may be none yet
		words := strings.Fields(string(roster))
		if len(words) == j.world && words[j.rank] == word {
			return nil
		}
		if id != j.id {
			j.id = id
			if err := j.writeNote(ctx, word); err != nil {
				return err
			}
			continue
		}
		if err := wait(ctx); err != nil {
			return j.absent(j.silent(len(words) > 0), err)
		}
	}
}

// silent returns the ranks that have not answered the call that this one has. If that is an old call, or all have
// answered it, then rank 0 is not there.
func (j *Job) silent(isOld bool) (missing []int) {
	for rank := 1; rank < j.world; rank++ {
		if j.readNote(rank).id != j.id {
			missing = append(missing, rank)
		}
	}
	if isOld || j.id == noCall || len(missing) == 0 {
		return slices.Insert(missing, 0, 0)
	}
	return missing
}

func (j *Job) absent(missing []int, cause error) error {
	return fmt.Errorf("%s of %d did not come: %w", record.ListRanks(missing), j.world, cause)
}

// poller returns a function that sleeps a little longer each time. Many ranks ask less often, to spare a server.
func (j *Job) poller() func(context.Context) error {
	pause, longest := time.Millisecond, min(10*time.Millisecond+time.Duration(j.world)*time.Millisecond, time.Second)
	return func(ctx context.Context) error {
		select {
		case <-ctx.Done():
			return track.Cancelled(ctx)
		case <-time.After(pause):
			pause = min(pause*3/2, longest)
			return nil
		}
	}
}

func exists(name string) bool {
	_, err := os.Lstat(name)
	return !errors.Is(err, fs.ErrNotExist)
}
