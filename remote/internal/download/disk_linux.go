package download

import "golang.org/x/sys/unix"

// freeBytes knows nothing of a file system that states no size, as some FUSE mounts do.
func freeBytes(dir string) (free int64, known bool) {
	var st unix.Statfs_t
	if unix.Statfs(dir, &st) != nil || st.Blocks == 0 {
		return 0, false
	}
	return int64(st.Bavail) * st.Frsize, true
}
