//go:build !linux

package hostio

func allocate(int, int64, int64) error { return errNoDirect }

func deallocate(int, int64, int64) error { return errNoDirect }
