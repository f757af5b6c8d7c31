package download

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/penstock-go/penstock/internal/core/commit"
)

// draftSuffix ends as the drafts of huggingface_hub do, so that its tools know them for what they are.
const draftSuffix = ".penstock.incomplete"

// key begins the names of the source's drafts.
func (s Source) key() string {
	if s.Digest.Stated() && s.Version == s.Digest.Hex {
		return s.Version + "."
	}
	return fmt.Sprintf("%x.", sha256.Sum256([]byte(s.Version)))
}

// A leftover is the draft of another writer.
type leftover struct {
	name    string
	written stretches
	idle    time.Duration
	held    bool // by a writer that lives
	dead    bool // its writer is gone for certain. One on another machine may be neither held nor dead
}

// leftovers returns the drafts in dir whose names begin with key, the fullest first.
func leftovers(dir, key string, size int64) (found []leftover) {
	entries, _ := os.ReadDir(dir) // without them, the download starts afresh
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), key) || !strings.HasSuffix(entry.Name(), draftSuffix) || !entry.Type().IsRegular() {
			continue
		}
		l := leftover{name: filepath.Join(dir, entry.Name())}
		info, err := entry.Info()
		if err != nil {
			continue
		}
		held, sure := commit.Held(l.name)
		// A draft is made a moment before it is locked, and is empty until then.
		l.idle, l.held, l.dead = time.Since(info.ModTime()), held, sure && info.Size() > 0 || !held && commit.Abandoned(info)
		if file, err := os.Open(l.name); err == nil {
			l.written = readJournal(file, size)
			_ = file.Close()
		}
		found = append(found, l)
	}
	slices.SortFunc(found, func(a, b leftover) int { return int(min(max(b.written.bytes()-a.written.bytes(), -1), 1)) })
	return found
}

// open makes the draft's file. It takes a dead writer's draft by renaming it. One whose writer may still live is copied, so
// that the two never write to one file.
func (d *Draft) open(dir string) (err error) {
	name := filepath.Join(dir, d.source.key()+strings.ToLower(rand.Text()[:12])+draftSuffix)
	var uncertain leftover
	for _, l := range leftovers(dir, d.source.key(), d.source.Size) {
		switch useful := d.source.Version != "" && d.written == nil && uncertain.written == nil && l.written != nil; {
		case l.dead && useful && d.adopt(l.name, name):
			d.written = l.written
		case l.dead:
			_ = os.Remove(l.name)
		case !l.held && useful:
			uncertain = l
		}
	}
	if d.file, err = os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o666); err == nil && d.hold == nil {
		d.hold, err = commit.Hold(name)
	}
	if err != nil {
		d.release()
		return err
	}
	if uncertain.written != nil && d.copyFrom(uncertain) == nil && uncertain.idle > time.Minute {
		_ = os.Remove(uncertain.name)
	}
	d.resumed = d.written != nil
	return nil
}

// adopt holds the draft before it renames it, so that no other process takes it for dead under its new name.
func (d *Draft) adopt(old, name string) bool {
	hold, err := commit.Hold(old)
	if err != nil {
		return false
	}
	if checkWritable(old) != nil || os.Rename(old, name) != nil {
		_ = hold.Close()
		return false
	}
	d.hold = hold
	return true
}

// checkWritable fails for another user's draft in a shared cache.
func checkWritable(name string) error {
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return file.Close()
}

func (d *Draft) copyFrom(l leftover) (err error) {
	from, err := os.Open(l.name)
	if err != nil {
		return err
	}
	defer func() { _ = from.Close() }() // it was only read
	for _, s := range l.written {
		_, fromErr := from.Seek(s.Start, io.SeekStart)
		_, toErr := d.file.Seek(s.Start, io.SeekStart)
		if err := errors.Join(fromErr, toErr); err != nil {
			return err
		}
		if _, err := io.CopyN(d.file, from, s.End-s.Start); err != nil {
			return err
		}
		d.written = d.written.with(s)
	}
	return nil
}

// RoomNeeded returns the bytes that a download into dir will add to the disk, beyond those of the drafts there.
func RoomNeeded(dir string, source Source) int64 {
	for _, l := range leftovers(dir, source.key(), source.Size) {
		if source.Version != "" && (l.dead || l.held) {
			return source.Size - l.written.bytes()
		}
	}
	return source.Size
}

// RemoveDrafts deletes the drafts of a file that has been published, except those that a writer holds.
func RemoveDrafts(dir string, source Source) {
	for _, l := range leftovers(dir, source.key(), source.Size) {
		if !l.held && (l.dead || source.Version != "" && l.written != nil) {
			_ = os.Remove(l.name)
		}
	}
}

// RemoveStale deletes the drafts that dead writers have left of other files than the wanted ones, if they have lain
// unwritten for longer than idle.
func RemoveStale(dir string, wanted []Source, idle time.Duration) {
	keys := map[string]bool{}
	for _, source := range wanted {
		keys[source.key()] = true
	}
	for _, l := range leftovers(dir, "", 0) {
		if key, _, _ := strings.Cut(filepath.Base(l.name), "."); l.dead && l.idle >= idle && !keys[key+"."] {
			_ = os.Remove(l.name)
		}
	}
}
