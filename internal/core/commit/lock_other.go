//go:build !unix

package commit

import (
	"errors"
	"os"
)

func lock(*os.File) error { return errors.ErrUnsupported }

func lockShared(*os.File) error { return errors.ErrUnsupported }

func touch(name string) error { return os.WriteFile(name, nil, 0o666) }
