//go:build zlib

package main

import "testing"

func TestZlib(t *testing.T) {
	if err := tryZlib(t.Context()); err != nil {
		t.Error(err)
	}
}
