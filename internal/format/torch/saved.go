package torch

import (
	"archive/zip"
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"sync/atomic"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/format/pickle"
	"github.com/penstock-go/penstock/internal/storage"
	"github.com/penstock-go/penstock/internal/tensor"
)

const (
	maxDepth     = 100
	maxNameBytes = 4096
	// maxNames counts a value again for each way to it, and maxSharedNames bounds those repeats. With shared references, a
	// few bytes can describe a tree of any size.
	maxNames       = 1_000_000
	maxSharedNames = 100_000
	maxNamesBytes  = 128 << 20
	// unnamed is the name of a value that was saved by itself.
	unnamed = "tensor"
)

// contents is what one file of torch.save holds.
type contents struct {
	entries    []tensor.Entry
	nonTensors []format.NonTensor
	unloadable map[string]error
	warnings   []string
}

// A walker names the tensors in nested dictionaries, lists and tuples.
type walker struct {
	contents
	archive *archive
	views   []view
	taken   map[string]bool

	holds                    map[*pickle.Container]bool // whether there is a tensor within
	seen                     map[pickle.Value]bool      // containers and tensors
	within                   map[*pickle.Container]bool // on the way to the current value
	names, shared, nameBytes int
}

// readSaved reads the model's file with that index.
func readSaved(file *storage.Object, index int) (*contents, error) {
	a, err := openArchive(file, 0, file.Size(), fileLimits)
	if err != nil {
		return nil, err
	}
	root, err := a.value()
	if err != nil {
		return nil, err
	}
	w := &walker{
		contents: contents{unloadable: map[string]error{}}, archive: a, taken: map[string]bool{},
		holds: map[*pickle.Container]bool{}, seen: map[pickle.Value]bool{}, within: map[*pickle.Container]bool{},
	}
	if err := w.walk(root, "", false); err != nil {
		return nil, err
	}
	return &w.contents, w.makeEntries(index)
}

// holdsTensor looks into each container once.
func (w *walker) holdsTensor(v pickle.Value, depth int) (holds bool, err error) {
	c, ok := v.(*pickle.Container)
	if !ok || len(c.Items) == 0 {
		return isTensor(v), nil
	}
	if holds, known := w.holds[c]; known {
		return holds, nil
	}
	if depth >= maxDepth {
		return false, errTooDeep
	}
	w.holds[c] = false // for a container within itself
	for i := 0; i < len(c.Items) && !holds && err == nil; i++ {
		holds, err = w.holdsTensor(c.Items[i], depth+1)
	}
	w.holds[c] = holds
	return holds, err
}

var errTooDeep = format.Malformed("its values are nested deeper than the limit of %d", maxDepth)

// walk takes v, whose name is empty at the root. repeated says that the way to v has been walked before.
func (w *walker) walk(v pickle.Value, name string, repeated bool) error {
	holds, err := w.holdsTensor(v, len(w.within))
	if err != nil {
		return err
	}
	if holds {
		repeated, w.seen[v] = repeated || w.seen[v], true
	}
	if err := w.count(name, repeated); err != nil {
		return err
	}
	switch c, isContainer := v.(*pickle.Container); {
	case isTensor(v):
		return w.addTensor(v.(*pickle.Object), cmp.Or(name, unnamed))
	case isContainer && !w.within[c] && (holds || len(w.within) == 0):
		return w.walkItems(c, name, repeated)
	}
	w.nonTensors = append(w.nonTensors, format.NonTensor{Name: cmp.Or(name, "the saved object"), Type: v.Type()})
	return nil
}

func (w *walker) count(name string, repeated bool) error {
	if w.names, w.nameBytes = w.names+1, w.nameBytes+len(name); repeated {
		w.shared++
	}
	switch {
	case w.shared > maxSharedNames:
		return format.Malformed("its shared references repeat more than the limit of %d values", maxSharedNames)
	case w.names > maxNames || w.nameBytes > maxNamesBytes:
		return format.Malformed("it has more than the limit of %d named values, or of %d bytes of names", maxNames, maxNamesBytes)
	case len(w.within) > maxDepth:
		return errTooDeep
	}
	return checkName(name)
}

func checkName(name string) error {
	if len(name) > maxNameBytes || !utf8.ValidString(name) {
		return format.Malformed("the name %q is not UTF-8 within the limit of %d bytes", tensor.Clip(name), maxNameBytes)
	}
	return nil
}

func (w *walker) walkItems(c *pickle.Container, name string, repeated bool) error {
	if len(w.within) > 0 {
		name += "."
	}
	w.within[c] = true
	defer delete(w.within, c)
	for i := 0; i < len(c.Items); i++ {
		var key pickle.Value = pickle.Int(i)
		if c.Kind == pickle.Dict {
			key, i = c.Items[i], i+1
		}
		if err := w.walk(c.Items[i], name+keyText(key, true), repeated); err != nil {
			return err
		}
	}
	return nil
}

// keyText writes a key much as Python's str does. The items of a short tuple are joined with dots.
func keyText(key pickle.Value, outermost bool) string {
	switch key := key.(type) {
	case pickle.String:
		return string(key[:min(len(key), maxNameBytes+1)])
	case pickle.Int:
		return strconv.FormatInt(int64(key), 10)
	case pickle.Float:
		return fmt.Sprint(key)
	case pickle.Bool:
		return map[pickle.Bool]string{false: "False", true: "True"}[key]
	}
	if items, ok := pickle.Items(key, pickle.Tuple); ok && outermost && len(items) <= maxDimensions {
		texts := make([]string, len(items))
		for i, item := range items {
			texts[i] = keyText(item, false)
		}
		return strings.Join(texts, ".")
	}
	return key.Type()
}

func (w *walker) addTensor(o *pickle.Object, name string) error {
	if w.taken[name] {
		return format.Malformed("two tensors have the name %q, once their keys are joined with dots. Save one under another key", tensor.Clip(name))
	}
	w.taken[name] = true
	v, err := w.archive.viewOf(o)
	switch v.Name = name; {
	case isUnloadable(err):
		w.unloadable[name] = err
	case err != nil:
		return inTensor(name, err)
	default:
		w.views = append(w.views, v)
	}
	if len(w.views)%maxSharedNames == 0 {
		return format.CheckRoomForTables(len(w.views))
	}
	return nil
}

// makeEntries finds the storages, which takes one small read for each.
func (w *walker) makeEntries(file int) error {
	var used []*zip.File
	storages := map[*zip.File]*tensor.Storage{}
	for _, v := range w.views {
		if storages[v.storage] == nil {
			used, storages[v.storage] = append(used, v.storage), new(tensor.Storage)
		}
	}
	err := inParallel(len(used), func(i int) (err error) {
		*storages[used[i]], err = w.archive.storageAt(used[i])
		return err
	})
	if err != nil {
		return err
	}
	w.entries = make([]tensor.Entry, len(w.views))
	for i, v := range w.views {
		w.entries[i] = tensor.Entry{Info: v.Info, Pieces: []tensor.Piece{v.storedAt(file, storages[v.storage])}}
	}
	sortByPlace(w.entries)
	var unused uint64
	for name, f := range w.archive.entries {
		if strings.HasPrefix(name, "data/") && storages[f] == nil {
			unused += f.UncompressedSize64
		}
	}
	if unused > 0 && len(w.unloadable) == 0 {
		w.warnings = []string{fmt.Sprintf("%s has %d bytes of tensors inside objects, which are passed over. To load those, save the objects' state_dict()", w.archive.file.Name(), unused)}
	}
	return nil
}

// inParallel hides the latency of many small reads. Its error is that of the first call that failed.
func inParallel(calls int, call func(i int) error) error {
	const readsAtOnce = 16
	errs := make([]error, calls)
	var next atomic.Int64
	var group errgroup.Group
	for range min(calls, readsAtOnce) {
		group.Go(func() error {
			for i := int(next.Add(1) - 1); i < calls; i = int(next.Add(1) - 1) {
				if errs[i] = call(i); errs[i] != nil {
					next.Store(int64(calls))
				}
			}
			return nil
		})
	}
	_ = group.Wait() // the errors are in errs
	return cmp.Or(errs...)
}
