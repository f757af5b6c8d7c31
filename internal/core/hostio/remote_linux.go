package hostio

import (
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/penstock-go/penstock/internal/core/mount"
)

func storageOf(fd int) storage {
	switch kind := mount.Of(fd); {
	case kind == mount.Local:
		return local
	case kind == mount.Network:
		return network
	case mountSource(fd) == "mountpoint-s3":
		return prefetching
	}
	return fuse
}

// mountSource returns the name that a FUSE server gave its mount, or nothing.
func mountSource(fd int) string {
	var st unix.Stat_t
	if unix.Fstat(fd, &st) != nil {
		return ""
	}
	mounts, _ := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		ours := unix.Mkdev(uint32(m.Major), uint32(m.Minor)) == st.Dev
		return !ours, ours
	})
	if len(mounts) == 0 {
		return ""
	}
	return mounts[0].Source
}
