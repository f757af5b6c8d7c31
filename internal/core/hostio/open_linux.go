package hostio

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/internal/core/engine"
	"github.com/penstock-go/penstock/internal/core/hostmem"
)

const oDirect = unix.O_DIRECT

// keptFlags are those that a second descriptor must share with the first.
const keptFlags = accessMask | unix.O_SYNC | unix.O_DSYNC | unix.O_NOATIME

func describe(f *os.File) engine.Descriptor { return engine.Descriptor{File: f, FD: int(f.Fd())} }

// openBuffered does not hang on a FIFO, which is refused afterwards.
func openBuffered(name string, flag int, perm fs.FileMode) (*os.File, error) {
	f, err := os.OpenFile(name, flag|unix.O_NONBLOCK|unix.O_NOCTTY, perm)
	switch {
	case errors.Is(err, unix.EWOULDBLOCK): // a lease on a regular file is being broken, which ends
		return os.OpenFile(name, flag, perm)
	case errors.Is(err, unix.ENXIO):
		return nil, fmt.Errorf("not a regular file or a block device: %w", unix.ENXIO)
	case err != nil:
		return nil, err
	}
	// io_uring takes O_NONBLOCK as a wish for EAGAIN, even on a regular file.
	if err := unix.SetNonblock(int(f.Fd()), false); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// reopen opens f's inode anew, whatever has happened to its name. A dup would share its flags.
func reopen(f *os.File, flag int) (*os.File, error) {
	again, err := os.OpenFile("/proc/self/fd/"+strconv.Itoa(int(f.Fd())), flag, 0)
	if !errors.Is(err, fs.ErrNotExist) {
		return again, err
	}
	if again, err = openBuffered(f.Name(), flag, 0); err != nil {
		return nil, err
	}
	first, err1 := f.Stat()
	second, err2 := again.Stat()
	if err1 != nil || err2 != nil || !os.SameFile(first, second) {
		return nil, errors.Join(errors.New("/proc is not mounted, and the name now leads to another file"), again.Close())
	}
	return again, nil
}

func openDirect(f *os.File, flag int) (*os.File, error) {
	return reopen(f, flag&keptFlags|unix.O_DIRECT)
}

// duplicate returns a buffered descriptor of our own for theirs. If it has to share their open file,
// shared says why.
func duplicate(theirs *os.File) (ours *os.File, flag int, shared, err error) {
	info, err := theirs.Stat()
	if err != nil {
		return nil, 0, nil, err
	}
	if err := checkType(info.Mode()); err != nil {
		return nil, 0, nil, err
	}
	conn, err := theirs.SyscallConn() // Fd could clear their O_NONBLOCK
	if err != nil {
		return nil, 0, nil, err
	}
	var fd int
	if err := conn.Control(func(raw uintptr) {
		if flag, err = unix.FcntlInt(raw, unix.F_GETFL, 0); err == nil {
			fd, err = unix.FcntlInt(raw, unix.F_DUPFD_CLOEXEC, 0)
		}
	}); err != nil {
		return nil, 0, nil, err
	}
	if err != nil {
		return nil, 0, nil, err
	}
	dup := os.NewFile(uintptr(fd), theirs.Name())
	switch {
	case flag&unix.O_APPEND != 0:
		return nil, 0, nil, errors.Join(errAppend, dup.Close())
	case flag&unix.O_PATH != 0:
		return nil, 0, nil, errors.Join(fmt.Errorf("an O_PATH descriptor cannot move data: %w", unix.EBADF), dup.Close())
	}
	ours, err = reopen(dup, flag&keptFlags)
	switch {
	case err == nil:
		return ours, flag, nil, dup.Close()
	case flag&unix.O_DIRECT != 0:
		return nil, 0, nil, errors.Join(fmt.Errorf("it has O_DIRECT, and cannot be reopened for unaligned ranges: %w", cause(err)), dup.Close())
	default:
		return dup, flag, fmt.Errorf("the adopted file cannot be reopened: %w", cause(err)), nil
	}
}

// askAlignment fills in the alignment even when it reports that there is no direct I/O.
func askAlignment(fd int) (Alignment, error) {
	page := int64(os.Getpagesize())
	a := Alignment{Memory: page, Read: page, Write: page}
	var st unix.Statx_t
	if unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_TYPE|unix.STATX_DIOALIGN, &st) != nil {
		return a, nil // a refusal of the first transfer will show if the guess is wrong
	}
	switch {
	case st.Mask&unix.STATX_DIOALIGN == 0: // before Linux 6.1, or a file system that does not say
		if st.Mode&unix.S_IFMT == unix.S_IFBLK {
			st.Dev_major, st.Dev_minor = st.Rdev_major, st.Rdev_minor
		}
		a.Read = max(page, logicalBlockBytes(st.Dev_major, st.Dev_minor))
		a.Memory = a.Read
	case st.Dio_offset_align == 0:
		// Such a file can accept the flag and still go through the cache.
		return a, fmt.Errorf("the file system has none for this file: %w", errors.ErrUnsupported)
	case st.Dio_offset_align > hostmem.MaxAlign || st.Dio_offset_align&(st.Dio_offset_align-1) != 0:
		// XFS's real-time extents can be any multiple of a block.
		return a, fmt.Errorf("it needs an alignment of %d bytes: %w", st.Dio_offset_align, errors.ErrUnsupported)
	default:
		a.Memory, a.Read = int64(st.Dio_mem_align), int64(st.Dio_offset_align)
		// Some drivers take any address, but then need each piece of a page to be whole sectors.
		a.Memory = max(a.Memory, min(a.Read, page))
	}
	a.Write = max(page, a.Read)
	// Above 64 KiB the block size is a network file system's hint, not a unit of storage.
	if block := int64(st.Blksize); block <= hostmem.MaxAlign && block&(block-1) == 0 {
		a.Write = max(a.Write, block)
	}
	return a, nil
}

func logicalBlockBytes(major, minor uint32) int64 {
	for _, queue := range []string{"queue", "../queue"} { // a partition has its disk's queue
		text, err := os.ReadFile(fmt.Sprintf("/sys/dev/block/%d:%d/%s/logical_block_size", major, minor, queue))
		if n, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && n&(n-1) == 0 {
			return n
		}
	}
	return 0
}

// setReadAhead is advice: a kernel that ignores it is only slower.
func setReadAhead(fd int, on bool) {
	advice := unix.FADV_RANDOM
	if on {
		advice = unix.FADV_NORMAL
	}
	_ = unix.Fadvise(fd, 0, 0, advice)
}

func preallocate(fd int, off, n int64) {
	var st unix.Statfs_t
	if unix.Fstatfs(fd, &st) != nil {
		return
	}
	switch st.Type {
	// An overlay hides what it writes to, which under a container's own disk is one of the other two.
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.OVERLAYFS_SUPER_MAGIC:
		_ = unix.Fallocate(fd, 0, off, n) // see Reserve
	}
}

func deviceSize(d engine.Descriptor) (size int64, err error) {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(d.FD), unix.BLKGETSIZE64, uintptr(unsafe.Pointer(&size))); errno != 0 {
		return 0, errno
	}
	return size, nil
}

func identify(info fs.FileInfo) inode {
	st := info.Sys().(*syscall.Stat_t)
	return inode{st.Dev, st.Ino}
}

// Disk returns the numbers of the device that holds the file.
func (f *File) Disk() (major, minor uint32) {
	var st unix.Stat_t
	if unix.Fstat(f.buffered.FD, &st) != nil {
		return 0, 0
	}
	if f.isDevice {
		st.Dev = st.Rdev
	}
	return unix.Major(st.Dev), unix.Minor(st.Dev)
}
