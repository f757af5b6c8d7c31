package mount

import "golang.org/x/sys/unix"

// The numbers of file systems that are not in the kernel's tree.
const (
	lustreMagic = 0x0bd00bd0
	gpfsMagic   = 0x47504653
	wekaMagic   = 0x18031977
	beegfsMagic = 0x19830326
)

// Of returns the kind under an open file or folder.
func Of(fd int) Kind {
	var fs unix.Statfs_t
	if unix.Fstatfs(fd, &fs) != nil {
		return Local
	}
	switch uint32(fs.Type) {
	case unix.NFS_SUPER_MAGIC, unix.CIFS_SUPER_MAGIC, unix.SMB2_SUPER_MAGIC, unix.CEPH_SUPER_MAGIC, unix.V9FS_MAGIC,
		lustreMagic, gpfsMagic, wekaMagic, beegfsMagic:
		return Network
	case unix.FUSE_SUPER_MAGIC:
		return FUSE
	}
	return Local
}
