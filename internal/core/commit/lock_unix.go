//go:build unix

package commit

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// lock takes f's lock without waiting. Closing f gives it up.
func lock(f *os.File) error {
	err := unix.Flock(int(f.Fd()), unix.LOCK_EX|unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return errLocked
	}
	return err
}

// lockShared waits for a lock that others can have too.
func lockShared(f *os.File) error {
	for {
		if err := unix.Flock(int(f.Fd()), unix.LOCK_SH); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

func touch(name string) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC|unix.O_NOFOLLOW, 0o666)
	if err != nil {
		return err
	}
	_ = unix.Utimes(name, nil) // truncating sets the time too, on most file systems
	return f.Close()
}
