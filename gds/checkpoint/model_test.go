//go:build linux

package checkpoint

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/penstock-go/penstock/aio"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/testkit"
	"github.com/penstock-go/penstock/internal/testkit/storetest"
)

// A model drives a run through random events with default options, and knows what a resume may give after each.
type model struct {
	*testing.T
	rng   *rand.Rand
	h     *aio.Handle
	dir   string
	store storage.Store // for looking and for damaging
	cfg   Config
	job   *job

	step  int64            // that the job is at
	saves map[uint64]int64 // the step of each generation that has been begun
	// allowed are the generations that a resume may give. It is nil after damage, when any that is whole will do.
	allowed    map[uint64]bool
	unsure     map[uint64]bool // the saves since the last one that a rank saw committed
	committed  bool            // any save
	milestones []int64
	log        []string
}

// nothing stands for a resume that finds nothing to load.
const nothing = 0

func (m *model) note(format string, args ...any) { m.log = append(m.log, fmt.Sprintf(format, args...)) }

func (m *model) fail(format string, args ...any) {
	m.Helper()
	m.Fatalf("%s\nafter, with %+v:\n%s", fmt.Sprintf(format, args...), m.cfg, strings.Join(m.log, "\n"))
}

func (m *model) open() {
	if m.job == nil {
		m.cfg.World = 1 + m.rng.IntN(3)
		m.note("open with %d ranks", m.cfg.World)
		m.job = openJobAt(m.T, m.cfg, m.dir)
	}
}

func (m *model) stop(kill bool) {
	if m.job == nil {
		return
	}
	for _, s := range m.job.stores {
		if kill {
			s.Kill()
		}
	}
	m.job.close()
	m.job = nil
}

// save saves the next step, the same one or an earlier one. If fault is set, one call of one rank meets it.
func (m *model) save(fault error) {
	m.open()
	m.step = max(0, m.step+[]int64{1, 1, 1, 1, 0, -2}[m.rng.IntN(6)])
	seed, j := uint64(len(m.saves)+1), m.job
	m.saves[seed] = m.step
	ctx, cancel := context.WithTimeout(m.Context(), 2*time.Minute)
	defer cancel()
	victim, at, after, linger := j.stores[m.rng.IntN(len(j.stores))], 1+m.rng.Int64N(24), m.rng.IntN(2) == 0, m.rng.IntN(3)
	m.note("save generation %d as step %d; fault: %v at change %d, after it: %v", seed, m.step, fault, at, after)
	var changes atomic.Int64
	hook := func(op storetest.Op) error {
		if fault == nil || !op.Changes() || changes.Add(1) != at {
			return nil
		}
		// The other ranks may have to wait for this one. Their launcher or their deadline ends that.
		time.AfterFunc(time.Duration(linger)*40*time.Millisecond, cancel)
		return fault
	}
	if after {
		victim.After = hook
	} else {
		victim.Before = hook
	}
	var acknowledged atomic.Bool
	err := together(len(j.runs), func(rank int) error {
		s := startGeneration(ctx, m, j.h, j.runs[rank], m.step, seed)
		defer func() { <-s.Done() }()
		err := s.WaitAll(ctx)
		acknowledged.CompareAndSwap(false, err == nil)
		return err
	})
	victim.Before, victim.After = nil, nil
	m.note("  %v", err)
	faultless := changes.Load() < at
	switch {
	case faultless && err != nil:
		m.fail("a save failed without a fault")
	case acknowledged.Load():
		m.allowed, m.unsure, m.committed = map[uint64]bool{seed: true}, map[uint64]bool{}, true
		if m.cfg.KeepEvery > 0 && m.step%m.cfg.KeepEvery == 0 {
			m.milestones = append(m.milestones, m.step)
		}
	default:
		m.allowed[seed], m.unsure[seed] = true, true
	}
	if faultless {
		m.checkRoom()
	}
	if victim.Killed() {
		m.stop(true)
	}
}

// checkRoom runs after a save without a fault, which leaves no more than the docs say.
func (m *model) checkRoom() {
	s := &site{Store: m.store}
	steps, err := s.listSteps(m.Context())
	check(m, err)
	var unprotected int
	for _, step := range steps {
		files, err := s.listFolder(m.Context(), step.folder)
		if check(m, err); len(files.marked)+len(files.drafts) > 0 || len(files.published) > 1 {
			m.fail("%s has %q", step.folder, files.names)
		}
		if files.holdsCheckpoint() && (m.cfg.KeepEvery == 0 || step.number%m.cfg.KeepEvery != 0) {
			unprotected++
		}
	}
	if m.cfg.Keep > 0 && unprotected > m.cfg.Keep {
		m.fail("the steps are %+v", steps)
	}
}

func (m *model) flip() {
	steps, err := Steps(m.Context(), m.dir)
	if check(m, err); len(steps) == 0 {
		return
	}
	step := steps[m.rng.IntN(min(len(steps), 2))]
	files, err := (&site{Store: m.store}).listFolder(m.Context(), stepName(step.Number))
	check(m, err)
	names := slices.DeleteFunc(files.names, func(name string) bool { return !strings.HasPrefix(name, "shard-") })
	name := stepName(step.Number) + "/" + names[m.rng.IntN(len(names))]
	data, err := m.store.Get(m.Context(), name)
	check(m, err)
	at := m.rng.IntN(len(data))
	data[at] ^= 1 << m.rng.IntN(8)
	m.note("flip byte %d of %s", at, name)
	check(m, m.store.Put(m.Context(), name, data, storage.WriteOptions{}))
	m.allowed = nil
}

func (m *model) intrude() {
	if m.job != nil {
		m.note("a second job comes")
		if r, err := Open(soon(m), m.dir, Config{World: 1, Keep: 1}); err == nil {
			m.fail("it has opened the run: %v", r.Close())
		}
	}
}

// load returns the generation that c holds, which must be exactly one that was saved as that step.
func (m *model) load(c *Checkpoint) (uint64, error) {
	seed, world := uint64(c.State[0]["seed"][0]), 1+m.rng.IntN(3)
	for rank, state := range c.State {
		if step, begun := m.saves[seed]; !begun || step != c.Step || uint64(state["seed"][0]) != seed || int(state["rank"][0]) != rank {
			m.fail("step %d has the states %v", c.Step, c.State)
		}
	}
	dim := m.rng.IntN(2)
	for rank := range world {
		pieces, want := cutAll(m, generation(0), dim, rank, world), cutAll(m, generation(seed), dim, rank, world)
		if _, err := Load(m.Context(), m.h, c, pieces, nil); err != nil {
			return nothing, err
		}
		if !slices.EqualFunc(pieces, want, func(a, b Piece) bool { return bytes.Equal(a.Host, b.Host) }) {
			m.fail("step %d gave wrong bytes, and no error", c.Step)
		}
	}
	return seed, nil
}

// resume does what a trainer does.
func (m *model) resume() {
	seed := uint64(nothing)
	c, err := Latest(m.Context(), m.dir)
	for err == nil {
		m.committed = true
		if seed, err = m.load(c); err == nil {
			break
		} else if !isDamage(err) {
			m.fail("the load failed with %v", err)
		}
		c, err = c.Previous(m.Context())
	}
	m.note("resume: generation %d, %v", seed, err)
	if errors.Is(err, fs.ErrNotExist) && m.committed || m.allowed != nil && !m.allowed[seed] {
		m.fail("the resume may give only %v", m.allowed)
	}
	if m.allowed == nil {
		m.allowed = maps.Clone(m.unsure)
		m.allowed[seed] = true
	}
	steps, err := Steps(m.Context(), m.dir)
	check(m, err)
	for _, n := range m.milestones {
		if !slices.ContainsFunc(steps, func(s Step) bool { return s.Number == n }) {
			m.fail("the milestone %d is gone", n)
		}
	}
}

func runModel(t *testing.T, dir string, seed uint64, events int) {
	store, err := storage.OpenStore(t.Context(), dir)
	check(t, err)
	defer store.CloseIdle()
	m := &model{T: t, rng: rand.New(rand.NewPCG(seed, 20)), h: hostHandle(t), dir: dir, store: store}
	m.saves, m.unsure, m.allowed = map[uint64]int64{}, map[uint64]bool{}, map[uint64]bool{nothing: true}
	m.cfg = Config{Keep: int(1+seed) % 3, KeepEvery: int64(seed % 2 * 4)}
	defer m.stop(false)
	for range events {
		switch n := m.rng.IntN(20); {
		case n < 6:
			m.save(nil)
		case n < 10:
			m.save(storetest.ErrKilled)
		case n < 13:
			m.save(syscall.EIO)
		case n < 16:
			m.flip()
		case n < 18:
			keep := 1 + m.rng.IntN(2)
			m.note("prune to %d", keep)
			if err := Prune(t.Context(), dir, keep); err != nil && (m.committed || !errors.Is(err, fs.ErrNotExist)) {
				m.fail("%v", err)
			}
		case n < 19:
			m.intrude()
		default:
			m.note("the job ends")
			m.stop(false)
		}
		m.resume()
	}
}

var modelSeeds = flag.Uint64("model-seeds", 12, "how many runs TestModel makes")

func TestModel(t *testing.T) {
	hurry(t, 40*time.Millisecond)
	seeds := *modelSeeds
	if testing.Short() || testkit.Sanitized {
		seeds = 2
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) { runModel(t, quickDir(t), seed, 40) })
	}
}
