package sysinfo

import (
	"fmt"
	"os"
	"path/filepath"
)

// UdevRecord returns nil if udev has a record of the block device, or if the numbers name no block device.
// cuFile refuses every file on a disk that has no record.
func (h Host) UdevRecord(major, minor uint32) error {
	// Major 0 is what tmpfs, overlayfs and network file systems get.
	if major == 0 {
		return nil
	}
	disk := fmt.Sprintf("%d:%d", major, minor)
	if h.Exists("/run/udev/data/b" + disk) {
		return nil
	}
	if target, err := os.Readlink(h.Path("/sys/dev/block/" + disk)); err == nil {
		disk = filepath.Base(target)
	} else {
		disk = "block device " + disk
	}
	return fmt.Errorf("udev has no record of %s. In a container, mount /run/udev read-only", disk)
}
