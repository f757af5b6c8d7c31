package bench

import (
	"fmt"
	"os"

	"github.com/dustin/go-humanize"
)

// A volume is a file system.
type volume struct {
	id        uint64
	freeBytes int64
}

// CheckRoom fails if a folder is none, or the files or the host buffers would not fit.
func (s Setup) CheckRoom() error {
	size := func(n int64) string { return humanize.IBytes(uint64(n)) }
	needs := map[uint64]int64{}
	for _, target := range s.Targets {
		if info, err := os.Stat(target.Folder); err != nil {
			return err
		} else if !info.IsDir() {
			return fmt.Errorf("%s is not a folder", target.Folder)
		}
		v, err := volumeOf(target.Folder)
		if err != nil {
			return fmt.Errorf("find the free space of %s: %w", target.Folder, err)
		}
		if needs[v.id] += s.Bytes; needs[v.id] > v.freeBytes {
			return fmt.Errorf("not enough free space in %s: %s is needed and %s is free. Lower --size",
				target.Folder, size(needs[v.id]), size(v.freeBytes))
		}
	}
	if need := s.Bytes * int64(len(s.Targets)); !s.GPU && need > s.HostRoom {
		return fmt.Errorf("not enough host memory: %s is needed and %s is free. Lower --size", size(need), size(s.HostRoom))
	}
	return nil
}
