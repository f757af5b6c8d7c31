//go:build !linux

package sysinfo

import "github.com/moby/sys/mountinfo"

// Mounts is empty, as only Linux has the table.
func (Host) Mounts() []*mountinfo.Info { return nil }
