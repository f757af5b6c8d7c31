//go:build linux && cgo

package main

import (
	"os"
	"strings"
)

// setEnvironment makes Go's environment equal to Python's. Go copied its own when the process started, and would miss
// a token that a program puts into os.environ.
//
// It changes only what differs, because Go passes each change on to the C library, whose environment has no lock.
func setEnvironment(pairs string) {
	wanted := map[string]string{}
	for pair := range strings.SplitSeq(pairs, "\x00") {
		if name, value, ok := strings.Cut(pair, "="); ok {
			wanted[name] = value
		}
	}
	for _, pair := range os.Environ() {
		name, _, _ := strings.Cut(pair, "=")
		if _, kept := wanted[name]; !kept {
			_ = os.Unsetenv(name) // it cannot fail on Linux
		}
	}
	for name, value := range wanted {
		if old, set := os.LookupEnv(name); !set || old != value {
			_ = os.Setenv(name, value) // it fails only for an empty name, which nothing reads
		}
	}
}
