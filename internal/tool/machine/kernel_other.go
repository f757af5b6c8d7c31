//go:build !linux

package machine

func space(string) (total, free *int64) { return nil, nil }

// DirectAlignment is unknown on this system.
func DirectAlignment(string) (memory, offset int64) { return 0, 0 }
