//go:build !linux

package cufileio

func disownSegment(start func() error) error { return start() }
