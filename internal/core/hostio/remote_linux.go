package hostio

import (
	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// The numbers of file systems that are not in the kernel's tree.
const (
	lustreMagic = 0x0bd00bd0
	gpfsMagic   = 0x47504653
	wekaMagic   = 0x18031977
	beegfsMagic = 0x19830326
)

func storageOf(fd int) storage {
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil {
		return local
	}
	switch uint32(fs.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, unix.V9FS_MAGIC,
		lustreMagic, gpfsMagic, wekaMagic, beegfsMagic:
		return network
	case unix.FUSE_SUPER_MAGIC:
		if mountSource(fd) == "mountpoint-s3" {
			return prefetching
		}
		return fuse
	}
	return local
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
