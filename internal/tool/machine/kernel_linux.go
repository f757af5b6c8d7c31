package machine

import (
	"golang.org/x/sys/unix"
)

func space(dir string) (total, free *int64) {
	var st unix.Statfs_t
	if unix.Statfs(dir, &st) != nil {
		return nil, nil
	}
	if st.Blocks == 0 { // a tmpfs with no size
		return new(int64(Unlimited)), new(int64(Unlimited))
	}
	return new(int64(st.Blocks * uint64(st.Bsize))), new(int64(st.Bavail * uint64(st.Bsize)))
}

// DirectAlignment returns what the kernel says O_DIRECT needs of a file's buffers and offsets. Zero is unknown.
func DirectAlignment(name string) (memory, offset int64) {
	var st unix.Statx_t
	if unix.Statx(unix.AT_FDCWD, name, 0, unix.STATX_DIOALIGN, &st) != nil || st.Mask&unix.STATX_DIOALIGN == 0 {
		return 0, 0
	}
	return int64(st.Dio_mem_align), int64(st.Dio_offset_align)
}
