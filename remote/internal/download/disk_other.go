//go:build !linux

package download

func freeBytes(string) (free int64, known bool) { return 0, false }
