package main

import (
	"cmp"
	"context"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/ci/internal/program"
	"github.com/penstock-go/penstock/gds/checkpoint"
)

//go:embed peer.py
var peerScript string

//go:embed dcp.py
var dcpScript string

// rankVariable holds a device's ordinal, and makes this program one of the ranks.
const rankVariable = "PENSTOCK_PERF_RANK_DEVICE"

// A job asks a process to load its share of a model, or to save the model. The process answers with a usage.
// It then waits to be told whether to verify, so that a quick rank does not disturb a slow one, and frees.
type job struct {
	*model
	share
	Settings   settings   `json:"settings,omitempty"`
	SaveTo     string     `json:"save_to,omitempty"`
	Checkpoint *saveOrder `json:"checkpoint,omitempty"`
}

// settings are a peer's keyword arguments.
type settings map[string]int

// A team is processes with their contexts made, which last for the whole run. Each has a rank.
type team struct {
	library string // "penstock", baselineLibrary, or a Python module
	size    int
	cpus    int // it may use so many, or all if 0
}

// baselineLibrary is the Penstock that -baseline names.
const baselineLibrary = "baseline"

func (t team) isPython() bool { return t.library != string(ours) && t.library != baselineLibrary }

func (t team) on(cpus int) team {
	t.cpus = cpus
	return t
}

// start returns at once. What it returns waits until the processes are ready.
func (r *rig) start(ctx context.Context, t team) func() ([]*program.Session, error) {
	if ready, ok := r.teams[t]; ok {
		return ready
	}
	self, selfErr := os.Executable()
	prog, args := program.Program{Name: self, Env: []string{fmt.Sprint(rankVariable, "=", r.device)}}, []string(nil)
	if t.library == baselineLibrary {
		prog.Name = r.baseline
	} else if t.isPython() {
		prog, args = program.Python, []string{"-c", peerScript, t.library, fmt.Sprint("cuda:", r.device)}
	}
	if t == dcpRanks {
		args[1] = dcpScript
	}
	if t.cpus > 0 {
		args = append([]string{"-c", fmt.Sprint("0-", t.cpus-1), cmp.Or(os.Getenv(prog.Variable), prog.Name)}, args...)
		prog.Name, prog.Variable = "taskset", ""
	}
	sessions := make([]*program.Session, t.size)
	var starting errgroup.Group
	for i := range sessions {
		starting.Go(func() (err error) {
			sessions[i], err = prog.Start(ctx, args...)
			return errors.Join(selfErr, err)
		})
	}
	r.teams[t] = sync.OnceValues(func() ([]*program.Session, error) { return sessions, starting.Wait() })
	r.kept.add(func() error { return r.stop(t) })
	return r.teams[t]
}

func (r *rig) stop(t team) error {
	if ready, ok := r.teams[t]; ok {
		sessions, _ := ready()      // its rows have reported the error
		var stopping sync.WaitGroup // each takes seconds to give back a context and pinned memory
		for _, s := range sessions {
			if s != nil {
				stopping.Go(s.Stop)
			}
		}
		stopping.Wait()
	}
	delete(r.teams, t)
	return nil
}

// patienceFor is how long ranks may take over a model, on a disk of 400 MiB/s.
func patienceFor(bytes int64) time.Duration { return time.Duration(10+bytes/(400<<20)) * time.Second }

// ask releases the ranks together. The time is that of the slowest, the memory the highest, and the rest their sum.
func (r *rig) ask(ctx context.Context, t team, j job, verify bool) (total usage, err error) {
	sessions, err := r.start(ctx, t)()
	if err != nil {
		return total, err
	}
	if t.isPython() {
		r.noteVersion(t.library, sessions[0].Version)
	}
	patience := patienceFor(j.bytes(whole))
	usages := make([]usage, t.size)
	together := func(step func(rank int, s *program.Session) error) error {
		var ranks errgroup.Group
		for rank, s := range sessions {
			ranks.Go(func() error { return step(rank, s) })
		}
		return ranks.Wait()
	}
	err = together(func(rank int, s *program.Session) (err error) {
		own := j
		own.share = share{int64(rank), int64(t.size)}
		usages[rank], err = program.Ask[usage](s, own, patience)
		return err
	})
	if err == nil {
		err = together(func(_ int, s *program.Session) error {
			_, err := program.Ask[bool](s, verify, patience)
			return err
		})
	}
	if err != nil {
		// The others would keep their memory, and their pages could not be evicted.
		return total, errors.Join(err, r.stop(t))
	}
	for _, u := range usages {
		total = usage{max(total.Seconds, u.Seconds), total.CPUSeconds + u.CPUSeconds, total.DiskBytes + u.DiskBytes, u.Note,
			max(total.ReleasedSeconds, u.ReleasedSeconds), max(total.PeakMiB, u.PeakMiB)}
	}
	return total, nil
}

func (r *rig) asking(t team, j job) loader {
	return func(ctx context.Context) (usage, error) { return r.ask(ctx, t, j, true) }
}

// serveAsRank is the Go side of what peer.py does. It always verifies.
func serveAsRank(ctx context.Context, device string) error {
	ordinal, err := strconv.Atoi(device)
	if err != nil {
		return err
	}
	c, err := newCard(ordinal, sizeStep, &closers{})
	if err != nil {
		return err
	}
	fmt.Println("answer ready")
	rank := goRank{card: c}
	for requests := json.NewDecoder(os.Stdin); ; {
		j := job{model: &model{}}
		if err := requests.Decode(&j); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		u, afterwards, err := rank.do(ctx, j)
		answer, jsonErr := json.Marshal(u)
		if err := errors.Join(err, jsonErr); err != nil {
			return err
		}
		fmt.Printf("answer %s\n", answer)
		if err := requests.Decode(new(bool)); err != nil {
			return err
		}
		if err := afterwards(); err != nil {
			return err
		}
		fmt.Println("answer true")
	}
}

type goRank struct {
	*card
	saver *savingRank
}

// do also returns what is left for when all the ranks have answered.
func (r *goRank) do(ctx context.Context, j job) (u usage, afterwards func() error, err error) {
	switch {
	case j.Checkpoint == nil:
		got, u, err := r.load(ctx, j.Dir, j.options())
		return u, func() error {
			j.layOut()
			return r.verifyModel(ctx, j.model, j.share, got)
		}, err
	case j.Checkpoint.Prepare:
		j.layOut()
		r.saver, err = r.newSavingRank(ctx, j.model, j.share, checkpoint.Config{Rank: int(j.Rank), World: int(j.World), Keep: 1}, &closers{})
	case r.saver == nil:
		err = errors.New("the ranks were started again after a failure, and have no tensors")
	default:
		u, err = r.saver.save(ctx, r.card, j.Checkpoint)
	}
	return u, r.saver.wipeSnapshot, err
}
