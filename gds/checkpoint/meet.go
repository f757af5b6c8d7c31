package checkpoint

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
)

// ErrBusy matches the error of a job that finds another one in its run's folder.
var ErrBusy = errors.New("another job is using the folder")

// A jobFile is what rank 0 tells the other ranks. They meet through it, so that the job gets an id that no earlier job had:
// a launcher's own ids repeat, and the files that a dead job left look like any others.
type jobFile struct {
	ID       string   `json:"id"`
	Launcher string   `json:"launcher,omitempty"` // Config.Job
	Settings settings `json:"settings"`
	// Open says that all ranks have answered, and Error why the job failed to open. Until then rank 0 is waiting.
	Open  bool   `json:"open,omitempty"`
	Error string `json:"error,omitempty"`
	// Folders are the checkpoints' folders that existed when the job began. Saves to them need names of their own.
	Folders []string `json:"folders,omitempty"`
}

func (j jobFile) isWaiting() bool { return j.ID != "" && !j.Open && j.Error == "" }

// settings are what all ranks must agree on.
type settings struct {
	World     int   `json:"world"`
	Keep      int   `json:"keep"`
	KeepEvery int64 `json:"keep_every"`
}

func (r *Run) settings() settings { return settings{r.cfg.World, r.cfg.Keep, r.cfg.KeepEvery} }

// A rank answers rank 0 with a note in ranksDir, named rank.job.answer. So one listing shows all the answers.
type note struct {
	rank   int
	job    string
	answer answer
}

type answer string

const (
	ready   answer = "ready"
	refused answer = "refused" // the note says why
	joined  answer = "joined"  // Open has returned, so no other process may take this rank's place
)

func (n note) name() string { return fmt.Sprintf("%s/%d.%s.%s", ranksDir, n.rank, n.job, n.answer) }

func (s *site) notes(ctx context.Context) (notes []note, _ error) {
	listing, err := s.List(ctx, ranksDir)
	for _, item := range listing {
		if fields := strings.Split(item.Name, "."); len(fields) == 3 {
			if rank, err := strconv.Atoi(fields[0]); err == nil {
				notes = append(notes, note{rank, fields[1], answer(fields[2])})
			}
		}
	}
	return notes, err
}

// lockOf names the lock that a rank holds from Open to Close.
func lockOf(rank int) string { return "rank-" + strconv.Itoa(rank) }

// checkEnded fails with a [*storage.LockedError] while a rank of the job is alive. A process deletes the earlier notes of
// its rank when it has taken the lock, so a lock and a note together are of that job.
func (s *site) checkEnded(ctx context.Context, job jobFile) error {
	notes, err := s.notes(ctx)
	if err != nil {
		return err
	}
	var locks []string
	for _, n := range notes {
		if n.job == job.ID && (job.Open || n.rank == 0) {
			locks = append(locks, lockOf(n.rank))
		}
	}
	return s.CheckUnlocked(ctx, ranksDir, locks...)
}

// pause is the least time between two polls of a rank. Many ranks ask less often, to spare the server.
func (r *Run) pause() time.Duration {
	return min(time.Duration(r.cfg.World)*200*time.Microsecond, time.Second)
}

func (r *Run) meet(ctx context.Context) error {
	earlier, err := r.takeRank(ctx)
	if err != nil {
		return err
	}
	if r.cfg.Rank == 0 {
		return r.lead(ctx, earlier)
	}
	return r.follow(ctx, earlier)
}

// takeRank takes the lock of this rank's number, and returns the notes that earlier holders left. It gives a process that is
// ending a moment to do so.
func (r *Run) takeRank(ctx context.Context) (earlier []note, err error) {
	var busy *storage.LockedError
	var patience time.Time
	// All ranks together renew about 50 times a second at most.
	interval := max(renewal, time.Duration(r.cfg.World)*20*time.Millisecond)
	err = storage.Poll(ctx, max(r.pause(), 10*time.Millisecond), func() (bool, error) {
		err := r.checkLauncher(ctx)
		if err == nil {
			r.lock, err = r.site.TryLock(ctx, path.Join(ranksDir, lockOf(r.cfg.Rank)), interval)
		}
		if !errors.As(err, &busy) {
			return true, err
		}
		if patience.IsZero() {
			patience = time.Now().Add(renewal + busy.Expiry)
		}
		return time.Now().After(patience), nil
	})
	if r.lock == nil && busy != nil {
		err = errors.Join(fmt.Errorf("%w, or two processes have the rank %d. A folder takes one job at a time", ErrBusy, r.cfg.Rank), err)
	}
	if err != nil {
		return nil, err
	}
	notes, err := r.site.notes(ctx)
	return slices.DeleteFunc(notes, func(n note) bool { return n.rank != r.cfg.Rank }), err
}

// checkLauncher fails with a [*storage.LockedError] while the ranks of another launcher's job are meeting.
func (r *Run) checkLauncher(ctx context.Context) error {
	job, err := r.site.readJob(ctx)
	if err != nil || r.cfg.Rank == 0 || !job.isWaiting() || !r.isForeign(job) {
		return err
	}
	return r.site.checkEnded(ctx, job)
}

func (r *Run) isForeign(job jobFile) bool {
	return job.Launcher != "" && r.cfg.Job != "" && job.Launcher != r.cfg.Job
}

func (s *site) deleteNotes(ctx context.Context, notes []note) error {
	// "ready" goes before "joined", since alone it would offer the rank's place.
	slices.SortFunc(notes, func(a, b note) int { return strings.Compare(string(b.answer), string(a.answer)) })
	for _, n := range notes {
		if err := s.Delete(ctx, n.name()); err != nil {
			return err
		}
	}
	return nil
}

func (r *Run) writeJob(ctx context.Context) error {
	text, err := json.Marshal(r.job)
	if err != nil {
		return err
	}
	return r.site.Put(ctx, jobName, text, volatile)
}

// lead is rank 0's side of the meeting.
func (r *Run) lead(ctx context.Context, earlier []note) error {
	if err := r.site.deleteNotes(ctx, earlier); err != nil {
		return err
	}
	if err := r.awaitEarlierJob(ctx); err != nil {
		return err
	}
	r.job = jobFile{ID: storage.NewID(), Launcher: r.cfg.Job, Settings: r.settings()}
	err := r.site.locked(ctx, func() (err error) {
		if r.job.Folders, err = r.site.sweep(ctx); err != nil {
			return err
		}
		if err := r.site.recordMilestones(ctx, r.cfg.KeepEvery); err != nil {
			return err
		}
		if err := r.site.Put(ctx, note{0, r.job.ID, joined}.name(), nil, volatile); err != nil {
			return err
		}
		r.job.Open = r.cfg.World == 1
		return r.writeJob(ctx)
	})
	if err != nil || r.job.Open {
		return err
	}
	var missing []int
	err = storage.Poll(ctx, r.pause(), func() (bool, error) {
		notes, err := r.site.notes(ctx)
		if err != nil {
			return false, err
		}
		missing = r.unanswered(notes, r.job.ID)
		for _, n := range notes {
			if n.job == r.job.ID && n.answer == refused {
				why, err := r.site.Get(ctx, n.name())
				r.job.Error = string(why)
				return true, errors.Join(err, r.writeJob(ctx), r.job.failure())
			}
		}
		return len(missing) == 0, nil
	})
	if err != nil {
		return r.absent(ctx, missing, err)
	}
	r.job.Open = true
	return r.writeJob(ctx)
}

func (j jobFile) failure() error { return fmt.Errorf("%s: %w", j.Error, fs.ErrInvalid) }

// awaitEarlierJob waits for the ranks of a job whose rank 0 has ended. They may still be finishing a save.
func (r *Run) awaitEarlierJob(ctx context.Context) error {
	job, err := r.site.readJob(ctx)
	if err != nil {
		return err
	}
	var busy *storage.LockedError
	err = storage.Poll(ctx, r.pause(), func() (bool, error) {
		if err := r.site.checkEnded(ctx, job); !errors.As(err, &busy) {
			return true, err
		}
		return false, nil
	})
	if err != nil && busy != nil {
		return fmt.Errorf("%w: its %s has not ended: %w", ErrBusy, strings.ReplaceAll(busy.Name, "-", " "), err)
	}
	return err
}

// unanswered returns the ranks but 0 that have not answered that job.
func (r *Run) unanswered(notes []note, job string) []int {
	missing := make(map[int]bool, r.cfg.World)
	for rank := 1; rank < r.cfg.World; rank++ {
		missing[rank] = true
	}
	for _, n := range notes {
		if n.job == job {
			delete(missing, n.rank)
		}
	}
	return slices.Sorted(maps.Keys(missing))
}

func (r *Run) absent(ctx context.Context, missing []int, cause error) error {
	if ctx.Err() == nil || len(missing) == 0 {
		return cause
	}
	return fmt.Errorf("%s of %d did not come: %w", safetensors.ListRanks(missing), r.cfg.World, cause)
}

// follow is the other ranks' side of the meeting.
func (r *Run) follow(ctx context.Context, earlier []note) error {
	answered, err := r.resumeMeeting(ctx, earlier)
	if err != nil {
		return err
	}
	err = storage.Poll(ctx, r.pause(), func() (_ bool, err error) {
		r.job, err = r.site.readJob(ctx)
		switch mine := answered != "" && r.job.ID == answered; {
		case err != nil:
			return false, err
		case mine && r.job.Error != "":
			return true, r.job.failure()
		case mine && r.job.Open:
			return true, r.site.Put(ctx, note{r.cfg.Rank, answered, joined}.name(), nil, volatile)
		case mine || !r.job.isWaiting():
			return false, nil
		case !r.isForeign(r.job):
			answered = r.job.ID
			return false, r.answer(ctx)
		}
		// The other job's own rank of this number needs the lock.
		if err = r.site.checkEnded(ctx, r.job); storage.IsLocked(err) {
			r.leave()
			_, err = r.takeRank(ctx)
		}
		return false, err
	})
	if err == nil || ctx.Err() == nil || errors.Is(err, ErrBusy) {
		return err
	}
	looking, stop := storage.ForCleanup(ctx)
	defer stop()
	job, _ := r.site.readJob(looking) // these only improve the message
	notes, _ := r.site.notes(looking)
	if !job.isWaiting() || r.site.checkEnded(looking, job) == nil {
		return r.absent(ctx, []int{0}, err)
	}
	return r.absent(ctx, r.unanswered(notes, job.ID), err)
}

// resumeMeeting returns the job that an earlier process of this rank answered and never joined, if that job is alive. Rank 0
// may have counted that answer already, so a rank that was restarted during Open takes it over.
func (r *Run) resumeMeeting(ctx context.Context, earlier []note) (id string, err error) {
	job, err := r.site.readJob(ctx)
	if err != nil {
		return "", err
	}
	has := func(a answer) bool { return slices.Contains(earlier, note{r.cfg.Rank, job.ID, a}) }
	if has(ready) && !has(joined) && job.Settings == r.settings() && !r.isForeign(job) {
		if alive, err := r.site.staysLed(ctx, job); err != nil || alive {
			return job.ID, err
		}
	}
	return "", r.site.deleteNotes(ctx, earlier)
}

// staysLed reports whether the job's rank 0 is alive. The next job's rank 0 takes the same lock, and only then deletes the
// old note. A rank that looked just in between would join a dead job, so both have to last for a while.
func (s *site) staysLed(ctx context.Context, job jobFile) (led bool, err error) {
	until := time.Now().Add(renewal)
	err = storage.Poll(ctx, 10*time.Millisecond, func() (_ bool, err error) {
		late := time.Now().After(until)
		if led = storage.IsLocked(s.CheckUnlocked(ctx, ranksDir, lockOf(0))); led {
			led, err = s.Has(ctx, note{0, job.ID, joined}.name())
		}
		return !led || late, err
	})
	return led, err
}

func (r *Run) answer(ctx context.Context) error {
	ours, theirs := r.settings(), r.job.Settings
	var why string
	switch {
	case ours.World != theirs.World:
		why = fmt.Sprintf("rank %d is in a world of %d, and rank 0 in one of %d", r.cfg.Rank, ours.World, theirs.World)
	case ours != theirs:
		why = fmt.Sprintf("rank %d has Keep %d and KeepEvery %d, and rank 0 has %d and %d. Give every rank the same",
			r.cfg.Rank, ours.Keep, ours.KeepEvery, theirs.Keep, theirs.KeepEvery)
	default:
		return r.site.Put(ctx, note{r.cfg.Rank, r.job.ID, ready}.name(), nil, volatile)
	}
	return r.site.Put(ctx, note{r.cfg.Rank, r.job.ID, refused}.name(), []byte(why), volatile)
}
