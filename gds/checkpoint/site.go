package checkpoint

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"path"
	"path/filepath"
	"strings"
	"time"

	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
)

// The names in a run's folder that belong to no checkpoint. docs/checkpoint-format.md explains each.
const (
	workDir  = ".penstock"
	ranksDir = workDir + "/ranks"
	jobName  = workDir + "/job"
	// commitLock is held by whoever commits or deletes a checkpoint.
	commitLock = workDir + "/commit"

	// These begin the names of notes in workDir.
	savePrefix      = "save-"
	failedPrefix    = "failed-"
	roomPrefix      = "room-"
	abandonedPrefix = "abandoned-"
	deletingPrefix  = "deleting-"
	damagedPrefix   = "damaged-"
)

// volatile is for what matters only while the job lives.
var volatile = storage.WriteOptions{Volatile: true}

// These are variables so that tests can inject faults, and need not wait.
var (
	openStore storage.StoreOpener = storage.OpenStore
	// renewal is the shortest interval at which a rank renews its locks.
	renewal = storage.DefaultRenewal
)

// A site is where a job saves: a run's folder of steps or, for [Write], the folder of one checkpoint.
type site struct {
	storage.Store
	address string // as it was given
	single  bool
}

func openSite(ctx context.Context, address string) (*site, error) {
	store, err := openStore(ctx, address)
	if err != nil {
		return nil, err
	}
	return &site{Store: store, address: address}, nil
}

// pathOf returns the address of one of the site's folders.
func (s *site) pathOf(folder string) string {
	if storage.SchemeOf(s.address) != "" {
		return strings.TrimSuffix(s.address, "/") + "/" + folder
	}
	return strings.TrimSuffix(s.address, string(filepath.Separator)) + string(filepath.Separator) + folder
}

// manifestOf returns a folder's manifest. It is nil, with no error, if there is none or it is damaged.
func (s *site) manifestOf(ctx context.Context, folder string) (*safetensors.Manifest, error) {
	file, err := s.Get(ctx, path.Join(folder, safetensors.ManifestName))
	var m *safetensors.Manifest
	if err == nil {
		m, err = safetensors.DecodeManifest(file)
	}
	if errors.Is(err, fs.ErrNotExist) || isDamage(err) {
		return nil, nil
	}
	return m, err
}

// readJob returns what rank 0 last wrote about its job, or the zero jobFile.
func (s *site) readJob(ctx context.Context) (j jobFile, err error) {
	text, err := s.Get(ctx, jobName)
	if errors.Is(err, fs.ErrNotExist) || err == nil && json.Unmarshal(text, &j) != nil { // a power cut can leave it empty
		return jobFile{}, nil
	}
	return j, err
}

// once has one of the processes that call it run do, under the commit lock. It returns when done reports true, or this
// process has run do.
func (s *site) once(ctx context.Context, pause time.Duration, done func() (bool, error), do func(storage.Lock) error) error {
	return storage.Poll(ctx, pause, func() (bool, error) {
		if finished, err := done(); finished || err != nil {
			return finished, err
		}
		lock, err := s.TryLock(ctx, commitLock, renewal)
		if storage.IsLocked(err) {
			return false, nil
		} else if err != nil {
			return false, err
		}
		defer lock.Unlock()
		if finished, err := done(); finished || err != nil {
			return finished, err
		}
		return true, do(lock)
	})
}

// locked runs do under the commit lock.
func (s *site) locked(ctx context.Context, do func() error) error {
	return s.once(ctx, 0, func() (bool, error) { return false, nil }, func(storage.Lock) error { return do() })
}

// withoutNotExist returns an error that matches all that err does, except [fs.ErrNotExist]. A trainer starts from nothing
// on that one, so it must not match for a checkpoint that is only damaged or out of reach.
func withoutNotExist(err error) error {
	if !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return maskedError{err}
}

type maskedError struct{ err error }

func (e maskedError) Error() string { return e.err.Error() }

func (e maskedError) Is(target error) bool {
	return !errors.Is(target, fs.ErrNotExist) && errors.Is(e.err, target)
}
