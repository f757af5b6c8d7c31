package checkpoint

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/penstock-go/penstock/internal/format/safetensors"
	"github.com/penstock-go/penstock/internal/storage"
)

// folderFiles sorts the names in a checkpoint's folder by the save that they belong to. The user's files are in names only, so
// nothing here can delete them.
type folderFiles struct {
	folder      string
	names       []string // all, sorted
	hasManifest bool
	// These hold names in the store.
	published, drafts map[safetensors.Tag][]string
	manifestDrafts    []string
	// marked are the saves that have a marker: those that are being written or deleted.
	marked map[safetensors.Tag]bool
}

func (s *site) listFolder(ctx context.Context, folder string) (folderFiles, error) {
	f := folderFiles{folder: folder, published: map[safetensors.Tag][]string{}, drafts: map[safetensors.Tag][]string{}, marked: map[safetensors.Tag]bool{}}
	listing, err := s.List(ctx, folder)
	for _, item := range listing {
		f.names = append(f.names, item.Name)
		tag, ours := safetensors.TagOf(cmp.Or(item.DraftOf, item.Name))
		switch name := path.Join(folder, item.Name); {
		case item.Kind == storage.KindFolder:
		case item.Name == safetensors.ManifestName:
			f.hasManifest = true
		case item.DraftOf == safetensors.ManifestName:
			f.manifestDrafts = append(f.manifestDrafts, name)
		case !ours:
		case item.DraftOf != "":
			f.drafts[tag] = append(f.drafts[tag], name)
		case item.Name == tag.MarkerName():
			f.marked[tag] = true
		default:
			f.published[tag] = append(f.published[tag], name)
		}
	}
	return f, err
}

// unmarked returns the saves that have files and no marker. They are committed, or once were.
func (f folderFiles) unmarked() []safetensors.Tag {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(f.published)), func(t safetensors.Tag) bool { return f.marked[t] })
}

// firstShards returns a file of each save that is unmarked.
func (f folderFiles) firstShards() (names []string) {
	for _, tag := range f.unmarked() {
		names = append(names, f.published[tag][0])
	}
	return names
}

// holdsCheckpoint is true for a damaged one too, and false if there are only unfinished saves and the user's files.
func (f folderFiles) holdsCheckpoint() bool { return f.hasManifest || len(f.unmarked()) > 0 }

// deleteSaves deletes the files of some saves, then the markers of others or the same, and the folder if it is then empty.
// It runs under the commit lock.
func (s *site) deleteSaves(ctx context.Context, f folderFiles, saves []safetensors.Tag, markers ...safetensors.Tag) error {
	names := f.manifestDrafts
	for _, tag := range saves {
		names = slices.Concat(names, f.published[tag], f.drafts[tag])
	}
	if len(names) > 0 {
		// The manifest that no longer lists them must be on the disk before they go, and they must be gone before the markers.
		if err := s.Sync(ctx, f.folder); err != nil {
			return err
		}
		if err := cmp.Or(s.Delete(ctx, names...), s.Sync(ctx, f.folder)); err != nil {
			return err
		}
	}
	names = nil
	for _, tag := range markers {
		names = append(names, path.Join(f.folder, tag.MarkerName()))
	}
	if err := cmp.Or(s.Delete(ctx, names...), s.Sync(ctx, f.folder)); err != nil || s.single {
		return err
	}
	return s.DeleteFolder(ctx, f.folder)
}

// deleteCheckpoint deletes the committed save of a folder. The checkpoint is whole until its manifest goes, and from then on
// is an unfinished save. If a kill or an error stops the deletion there, a note lets finishDeletions go on with it.
func (s *site) deleteCheckpoint(ctx context.Context, f folderFiles, m *safetensors.Manifest) error {
	saves := f.unmarked()
	if m != nil && !slices.Contains(saves, m.Tag) {
		saves = append(saves, m.Tag)
	}
	var notes []string
	for _, tag := range saves {
		notes = append(notes, path.Join(workDir, deletingPrefix+f.folder+"+"+string(tag)))
		for _, name := range []string{notes[len(notes)-1], path.Join(f.folder, tag.MarkerName())} {
			if err := s.Put(ctx, name, nil, volatile); err != nil {
				return err
			}
		}
	}
	if err := s.Sync(ctx, f.folder); err != nil {
		return err
	}
	if err := s.Delete(ctx, path.Join(f.folder, safetensors.ManifestName)); err != nil {
		return err
	}
	if err := s.deleteSaves(ctx, f, saves, saves...); err != nil {
		return err
	}
	return s.Delete(ctx, notes...)
}

// finishDeletions completes those that were stopped after the manifest had gone, and calls off the others.
func (s *site) finishDeletions(ctx context.Context) error {
	listing, err := s.List(ctx, workDir)
	for _, item := range listing {
		rest, isNote := strings.CutPrefix(item.Name, deletingPrefix)
		folder, tag, _ := strings.Cut(rest, "+")
		if _, isStep := parseStep(folder); !isNote || !isStep {
			continue
		}
		f, listErr := s.listFolder(ctx, folder)
		m, err := s.manifestOf(ctx, folder)
		saves := []safetensors.Tag{safetensors.Tag(tag)}
		if f.hasManifest && (m == nil || m.Tag == saves[0]) {
			saves = nil
		}
		if err = cmp.Or(listErr, err); err == nil {
			err = s.deleteSaves(ctx, f, saves, safetensors.Tag(tag))
		}
		if err == nil {
			err = s.Delete(ctx, path.Join(workDir, item.Name))
		}
		if err != nil {
			return err
		}
	}
	return err
}

// deleteTree deletes one of the folders within workDir. It follows no symbolic link.
func (s *site) deleteTree(ctx context.Context, dir string) error {
	listing, err := s.List(ctx, dir)
	var names []string
	for _, item := range listing {
		if item.Kind == storage.KindFolder {
			err = errors.Join(err, s.deleteTree(ctx, path.Join(dir, item.Name)))
		} else if !storage.IsLease(item.Name) {
			names = append(names, path.Join(dir, item.Name))
		}
	}
	return errors.Join(err, s.Delete(ctx, names...), s.DeleteFolder(ctx, dir))
}

// sweep deletes all that earlier jobs left unfinished, and returns the checkpoints' folders as it found them. It runs under the
// commit lock, when no job is alive.
func (s *site) sweep(ctx context.Context) (folders []string, err error) {
	// This goes first, so that no rank of that job takes the loss of its report for a commit.
	if err := s.Delete(ctx, jobName); err != nil {
		return nil, err
	}
	steps := []step{{folder: "."}}
	if !s.single {
		if steps, err = s.listSteps(ctx); err != nil {
			return nil, err
		}
	}
	for _, step := range steps {
		if step.link {
			continue
		}
		// What cannot be deleted is only waste, and must not keep a job from starting.
		f, err := s.listFolder(ctx, step.folder)
		if err != nil || f.holdsCheckpoint() || len(f.marked) > 0 {
			folders = append(folders, step.folder)
		}
		if err == nil {
			_ = s.sweepFolder(ctx, f)
		}
	}
	_ = s.finishDeletions(ctx) // likewise
	listing, err := s.List(ctx, workDir)
	for _, item := range listing {
		describes := func(step step) bool {
			return item.Name == abandonedPrefix+step.folder || strings.HasPrefix(item.Name, damagedPrefix+step.folder+"-")
		}
		switch name := path.Join(workDir, item.Name); {
		case item.Kind == storage.KindFolder:
			_ = s.deleteTree(ctx, name)
		case !storage.IsLease(item.Name) && name != milestonesName && !slices.ContainsFunc(steps, describes):
			_ = s.Delete(ctx, name)
		}
	}
	return folders, err
}

func (s *site) sweepFolder(ctx context.Context, f folderFiles) error {
	markers := slices.Sorted(maps.Keys(f.marked))
	if len(markers)+len(f.manifestDrafts) == 0 {
		return nil
	}
	m, err := s.manifestOf(ctx, f.folder)
	if err != nil {
		return err
	}
	saves := slices.Clone(markers)
	if m != nil { // the unmarked ones are what it has replaced
		saves = slices.DeleteFunc(append(saves, f.unmarked()...), func(t safetensors.Tag) bool { return t == m.Tag })
		f.manifestDrafts = append(f.manifestDrafts, f.drafts[m.Tag]...)
	}
	return s.deleteSaves(ctx, f, saves, markers...)
}
