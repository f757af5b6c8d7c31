package measure

import (
	"context"
	"errors"
	"fmt"
	"os"
	"syscall"
)

// A File is a scratch file that holds the start of a Pattern.
type File struct {
	Size    int64
	Pattern Pattern

	file *os.File
	// What the file system turned out to lack.
	noReserve, noMap bool
}

// Skipped says, a sentence each, what was left undone because the file system cannot do it.
func (f *File) Skipped() (notes []string) {
	if f.noReserve {
		notes = append(notes, "The test file's space was not reserved: the file system has neither fallocate nor ftruncate.")
	}
	if f.noMap {
		notes = append(notes, "The page cache was told to drop the test file, but that was not checked: the file system has no shared mmap.")
	}
	return notes
}

// plainShape is for the I/O that prepares a measurement and is not timed.
var plainShape = Shape{Threads: 8, BlockBytes: 4 << 20}

// Create writes and syncs a file with a new name in dir. It leaves nothing behind if it fails.
func Create(ctx context.Context, dir string, size int64, pattern Pattern) (*File, error) {
	file, err := reserve(dir, size, true)
	if err != nil {
		return nil, err
	}
	f := &File{Size: size, Pattern: pattern, file: file}
	if err := f.Fill(ctx); err != nil {
		return nil, errors.Join(err, f.Remove())
	}
	return f, nil
}

// Open opens or creates a file that is to outlast the process. [File.Fill] gives it its content.
func Open(name string, size int64, pattern Pattern) (*File, error) {
	file, err := os.OpenFile(name, os.O_RDWR|os.O_CREATE, 0o644)
	if err != nil {
		return nil, err
	}
	return &File{Size: size, Pattern: pattern, file: file}, nil
}

// Overwrite puts a header in the place of the pattern's first bytes, and syncs it.
func (f *File) Overwrite(header []byte) error {
	_, err := f.file.WriteAt(header, 0)
	return errors.Join(err, f.file.Sync())
}

// Close leaves the file where it is.
func (f *File) Close() error { return f.file.Close() }

// reserve makes a file and claims its space, so that a disk that is too small says so at once.
func reserve(dir string, size int64, named bool) (*os.File, error) {
	if size <= 0 {
		return nil, fmt.Errorf("a file to measure needs a positive size, not %d", size)
	}
	file, err := createScratch(dir, named)
	if err != nil {
		return nil, err
	}
	if err := allocate(file, size); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return nil, errors.Join(fmt.Errorf("reserve %d bytes for %s: %w", size, file.Name(), err), discard(file))
	}
	return file, nil
}

func discard(file *os.File) error {
	if isUnnamed(file) {
		return file.Close()
	}
	return errors.Join(file.Close(), os.Remove(file.Name()))
}

func (f *File) each(ctx context.Context, do func(buf []byte, off int64) error) error {
	return plainShape.each(ctx, make([]byte, plainShape.bufferBytes()), 0, f.Size, do)
}

// Name returns the file's path.
func (f *File) Name() string { return f.file.Name() }

// Remove closes and deletes the file.
func (f *File) Remove() error { return discard(f.file) }

// Evict drops this file, and no other, from the page cache. It fails if any of it stays, as on tmpfs.
func (f *File) Evict() error {
	// The kernel keeps dirty pages whatever it is told.
	if err := f.file.Sync(); err != nil {
		return err
	}
	if err := dropPages(f.file); err != nil {
		return fmt.Errorf("evict %s: %w", f.Name(), err)
	}
	cached, err := f.CachedBytes()
	if errors.Is(err, syscall.ENODEV) { // how mmap says that the file system has none
		f.noMap = true
		return nil
	}
	if err == nil && cached > 0 {
		err = fmt.Errorf("evict %s: %d bytes stay in the page cache. Use a folder on a disk", f.Name(), cached)
	}
	return err
}

// Warm brings the whole file into the page cache. It fails if the cache will not hold it.
func (f *File) Warm(ctx context.Context) error {
	if cached, err := f.CachedBytes(); err != nil || cached == f.Size {
		return err
	}
	if err := f.each(ctx, readFrom(f.file)); err != nil {
		return err
	}
	cached, err := f.CachedBytes()
	if err == nil && cached < f.Size {
		err = fmt.Errorf("warm %s: the page cache kept only %d of %d bytes. Use a smaller file", f.Name(), cached, f.Size)
	}
	return err
}

// CachedBytes returns how much of the file is in the page cache.
func (f *File) CachedBytes() (int64, error) {
	cached, err := residentBytes(f.file, f.Size)
	if err != nil {
		return 0, fmt.Errorf("find the cached pages of %s: %w", f.Name(), err)
	}
	return cached, nil
}

func readFrom(file *os.File) func(buf []byte, off int64) error {
	return func(buf []byte, off int64) error {
		_, err := file.ReadAt(buf, off)
		return err
	}
}
