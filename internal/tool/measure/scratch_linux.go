package measure

import (
	"errors"
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

func createUnnamed(dir string) (*os.File, error) {
	fd, err := unix.Open(dir, unix.O_TMPFILE|unix.O_RDWR|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), descriptorFolder+strconv.Itoa(fd))
	if _, err := os.Stat(file.Name()); err != nil { // /proc is not mounted
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}
