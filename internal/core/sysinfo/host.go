// Package sysinfo answers questions about a machine from a few of its files. It starts no program and opens no
// driver, so it is safe to ask before deciding whether to load a vendor library.
package sysinfo

import (
	"os"
	"path/filepath"
)

// A Host is a machine as its files and environment show it. The zero value is this machine.
type Host struct {
	Root   string              // stands for "/", so that a folder can play another machine
	Getenv func(string) string // nil means os.Getenv
}

// Variable returns the value of an environment variable.
func (h Host) Variable(name string) string {
	if h.Getenv == nil {
		return os.Getenv(name)
	}
	return h.Getenv(name)
}

// Path turns a name on the host into one that this process can open.
func (h Host) Path(name string) string { return filepath.Join(h.Root, name) }

// Exists reports whether the host has a file of that name.
func (h Host) Exists(name string) bool {
	_, err := os.Stat(h.Path(name))
	return err == nil
}
