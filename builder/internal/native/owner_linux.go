package native

import (
	"fmt"
	"io/fs"
	"os"
	"syscall"
)

func owner(info fs.FileInfo) (uid, gid int) {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !ok {
		return -1, -1
	}
	return int(stat.Uid), int(stat.Gid)
}

// flawWithin says how someone else could change the cache or a file in it.
func flawWithin(info fs.FileInfo) string {
	if uid, _ := owner(info); uid != os.Geteuid() {
		return fmt.Sprintf("belongs to user %d", uid)
	}
	if info.Mode()&0o022 != 0 {
		return fmt.Sprintf("can be written by others (mode %o)", info.Mode().Perm())
	}
	return ""
}

// flawAbove allows root's folders, sticky ones such as /tmp, and the user's own group, to which a umask of 002 opens
// a whole home folder.
func flawAbove(info fs.FileInfo) string {
	uid, gid := owner(info)
	open := info.Mode()&0o002 != 0 || info.Mode()&0o020 != 0 && gid != os.Getegid() && gid != 0
	if uid != 0 && uid != os.Geteuid() || open && info.Mode()&fs.ModeSticky == 0 {
		if open {
			return fmt.Sprintf("is above it, and others can write there (mode %o)", info.Mode().Perm())
		}
		return fmt.Sprintf("is above it, and belongs to user %d", uid)
	}
	return ""
}
