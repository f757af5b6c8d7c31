//go:build !linux

package mount

// Of knows only Linux's file systems.
func Of(int) Kind { return Local }
