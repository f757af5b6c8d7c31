package format

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"

	"github.com/penstock-go/penstock/internal/storage"
)

// Open finds a model, tells its format, and reads its headers. onFound is called before each reading of them.
func (f Finder) Open(path string, onFound func(Found)) (*Model, Found, error) {
	// A save can finish, and remove the files that it superseded, between two of our opens.
	const tries = 4
	for try := 1; ; try++ {
		found, err := f.Find(path)
		if err != nil {
			return nil, found, fmt.Errorf("%s: %w", path, err)
		}
		onFound(found)
		superseded, m := f.watch(path, found), &Model{}
		err = f.read(&found, m)
		again := (m.Incomplete != nil || errors.Is(err, fs.ErrNotExist)) && try < tries && superseded()
		if err == nil && !again {
			return m, found, nil
		}
		if m.Close(); !again {
			return nil, found, fmt.Errorf("%s: %w", found.Name, err)
		}
	}
}

// watch returns a function that reports whether path has come to stand for another file than found.
func (f Finder) watch(path string, found Found) func() bool {
	if f.In.Pinned() {
		return func() bool { return false }
	}
	before, beforeErr := f.In.Stat(found.Name)
	return func() bool {
		again, _ := f.Find(path) // the next try meets the error
		now, err := f.In.Stat(found.Name)
		if again.Name != found.Name || err != nil || beforeErr != nil {
			return again.Name != found.Name || (err == nil) != (beforeErr == nil)
		}
		return !now.ModTime().Equal(before.ModTime()) || f.In.Local() && !os.SameFile(now, before)
	}
}

// read sets found.Format to the format that it reads the model as.
func (f Finder) read(found *Found, m *Model) error {
	if len(found.Pieces) > 0 {
		return found.Format.Read(f.In, *found, nil, m)
	}
	lead, err := f.In.Open(found.Name)
	if err != nil {
		return err
	}
	switch found.Format = f.FormatOf(lead); {
	case found.Format == nil:
		found.Format = f.Formats[0] // whose reader says what the file is
	case !slices.Contains(f.Formats, found.Format):
		err = Malformed("this is a %s file, not %s. weights.Load takes any format", found.Format, f.wanted())
	}
	if err == nil {
		err = found.Format.Read(f.In, *found, lead, m)
	}
	if !slices.Contains(m.Files, lead) {
		lead.Close()
	}
	return err
}

// FormatOf returns the format that a file has by its content, or else the wanted one that its name suggests, or nil.
func (f Finder) FormatOf(file *storage.Object) Format {
	start := make([]byte, min(StartBytes, file.Size()))
	n, _ := file.ReadAt(start, 0) // whoever reads the file next meets the error
	if i := slices.IndexFunc(f.Known, func(known Format) bool { return known.Recognises(start[:n]) }); i >= 0 {
		return f.Known[i]
	}
	_, base := f.In.Split(file.Name())
	m, _ := memberOf(f.Formats, base)
	return m.format
}
