package commit

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// keepACL gives f the access list of the file old, or none if that has none: f may have got its folder's default.
func keepACL(f *os.File, old string) {
	list := make([]byte, 64<<10) // the kernel's limit
	for _, attribute := range []string{"system.posix_acl_access", "system.nfs4_acl"} {
		// As with the owner, the file system may have no such thing, or not let this process set it.
		if n, err := unix.Getxattr(old, attribute, list); err == nil {
			_ = unix.Fsetxattr(int(f.Fd()), attribute, list[:n], 0)
		} else if errors.Is(err, unix.ENODATA) {
			_ = unix.Fremovexattr(int(f.Fd()), attribute)
		}
	}
}
