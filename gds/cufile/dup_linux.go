package cufile

import (
	"os"

	"golang.org/x/sys/unix"
)

func duplicate(fd uintptr) (int, error) {
	copied, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0)
	return copied, os.NewSyscallError("fcntl", err)
}

func isDirect(fd int) bool {
	flags, err := unix.FcntlInt(uintptr(fd), unix.F_GETFL, 0)
	return err == nil && flags&unix.O_DIRECT != 0
}

func inodeOf(fd int) inode {
	var stat unix.Stat_t
	_ = unix.Fstat(fd, &stat) // files that it fails for only take turns more often than they need
	return inode{stat.Dev, stat.Ino}
}
