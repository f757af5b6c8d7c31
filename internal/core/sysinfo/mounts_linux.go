package sysinfo

import (
	"os"

	"github.com/moby/sys/mountinfo"
)

// Mounts returns the mount table, in the order of mounting. It is empty if it cannot be read.
func (h Host) Mounts() []*mountinfo.Info {
	f, err := os.Open(h.Path("/proc/self/mountinfo"))
	if err != nil {
		return nil
	}
	defer func() { _ = f.Close() }()
	table, _ := mountinfo.GetMountsFromReader(f, nil)
	return table
}
