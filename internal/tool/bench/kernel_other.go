//go:build !linux

package bench

import (
	"errors"
	"time"
)

func volumeOf(string) (volume, error) { return volume{}, errors.ErrUnsupported }

func cpuTime() time.Duration { return 0 }
