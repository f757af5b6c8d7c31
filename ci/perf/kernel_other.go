//go:build !linux

package main

import (
	"errors"
	"os"
	"time"
)

func stopReadAhead(*os.File) error { return errors.ErrUnsupported }

func reserve(f *os.File, size int64) error { return f.Truncate(size) }

func cpuTime() time.Duration { return 0 }

func watchOpens(string) (func() int, error) { return nil, errors.ErrUnsupported }
