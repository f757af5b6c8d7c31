//go:build !linux

package hostio

func passesSizeLimit(int64) bool { return false }
