package sysinfo

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// A Volume is a mounted file system, as far as it decides whether cuFile uses DMA.
type Volume struct {
	Type    string // empty if the mount table does not have it
	Options []string
	OnNVMe  bool // on one NVMe disk, or on RAID0 of several
	// POSIXMaxBytes is posix_gds_min_kb of cufile.json: calls of up to this size go through host memory,
	// even with compatibility mode off.
	POSIXMaxBytes int64
}

// Volume describes the file system with the given device numbers.
func (h Host) Volume(major, minor uint32) Volume {
	v := Volume{OnNVMe: onNVMe(h.Path(fmt.Sprintf("/sys/dev/block/%d:%d", major, minor)))}
	for _, m := range h.Mounts() {
		if uint32(m.Major) == major && uint32(m.Minor) == minor {
			v.Type, v.Options = m.FSType, strings.Split(m.VFSOptions, ",")
		}
	}
	for _, name := range h.configFiles() {
		c, _ := h.readConfig(name) // cuFile does not open with a file that it cannot read
		var section struct {
			KiB *int32 `json:"posix_gds_min_kb"`
		}
		if json.Unmarshal(c.FS[v.Type], &section) == nil && section.KiB != nil {
			v.POSIXMaxBytes = max(int64(*section.KiB)<<10, 0)
		}
	}
	return v
}

func onNVMe(device string) bool {
	device, err := filepath.EvalSymlinks(device)
	if err != nil {
		return false
	}
	if _, err := os.Stat(device + "/partition"); err == nil {
		device = filepath.Dir(device)
	}
	level, _ := os.ReadFile(device + "/md/level")
	if strings.TrimSpace(string(level)) != "raid0" {
		return strings.HasPrefix(filepath.Base(device), "nvme")
	}
	members, _ := os.ReadDir(device + "/slaves")
	return !slices.ContainsFunc(members, func(m os.DirEntry) bool { return !strings.HasPrefix(m.Name(), "nvme") })
}
