package measure

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
)

// descriptorFolder is where a file with no name can be opened again.
const descriptorFolder = "/proc/self/fd/"

// Empty makes a file in dir that is to hold size bytes of pattern, and holds none yet. Unless named is set,
// the folder has no entry for it where the file system allows that, so it goes even if the process is
// killed. Its Name then works in this process only.
func Empty(dir string, size int64, pattern Pattern, named bool) (*File, error) {
	file, err := createScratch(dir, named)
	if err != nil {
		return nil, err
	}
	return &File{Size: size, Pattern: pattern, file: file}, nil
}

func createScratch(dir string, named bool) (*os.File, error) {
	if !named {
		if file, err := createUnnamed(dir); err == nil {
			return file, nil
		}
	}
	return os.CreateTemp(dir, "penstock-measure-*")
}

func isUnnamed(file *os.File) bool { return strings.HasPrefix(file.Name(), descriptorFolder) }

// Fill writes the pattern and syncs it.
func (f *File) Fill(ctx context.Context) error {
	shape := plainShape
	if err := allocate(f.file, f.Size); errors.Is(err, errors.ErrUnsupported) {
		f.noReserve = true
		shape.Threads = 1 // a file that can grow only by writes may take them only in order
	} else if err != nil {
		return fmt.Errorf("reserve %d bytes: %w", f.Size, err)
	}
	err := shape.each(ctx, make([]byte, shape.bufferBytes()), 0, f.Size, func(buf []byte, off int64) error {
		f.Pattern.Fill(buf, off)
		_, err := f.file.WriteAt(buf, off)
		return err
	})
	if err != nil {
		return err
	}
	return f.file.Sync()
}

// Clear empties the file, and waits until the file system has taken its blocks back.
// It opens the file anew, because mounts of object stores have O_TRUNC and no ftruncate.
func (f *File) Clear() error {
	emptied, err := os.OpenFile(f.Name(), os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	return errors.Join(emptied.Sync(), emptied.Close())
}

// Check reads the file with plain calls, and fails unless it is exactly Size bytes of the pattern.
func (f *File) Check(ctx context.Context) error {
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	if info.Size() != f.Size {
		return fmt.Errorf("the file has %d bytes and should have %d", info.Size(), f.Size)
	}
	return f.each(ctx, func(buf []byte, off int64) error {
		if _, err := f.file.ReadAt(buf, off); err != nil {
			return err
		}
		return f.Pattern.Verify(ctx, buf, off)
	})
}
