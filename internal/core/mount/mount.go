// Package mount tells a local file system from those that have a server.
package mount

// A Kind is a kind of file system.
type Kind uint8

// The kinds.
const (
	Local   Kind = iota
	Network      // NFS, Lustre and their kin
	FUSE         // which can be anything
)
