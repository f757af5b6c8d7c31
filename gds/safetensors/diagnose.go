package safetensors

import (
	"errors"

	"github.com/penstock-go/penstock/internal/weights"
)

// ErrFormat matches every error that says what is wrong with a file's content, or with an index.
var ErrFormat = errors.New("not valid safetensors")

var faults = weights.Faults{Format: weights.Safetensors, Err: ErrFormat}

func malformed(format string, args ...any) error { return faults.Malformed(format, args...) }
