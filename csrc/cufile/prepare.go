//go:build linux && cgo && !nogds && !nocuda

package cufile

// #include "calls.h"
import "C"

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/tailscale/hujson"
)

const (
	moduleList = "/proc/modules"
	logEnv     = "CUFILE_LOGFILE_PATH"
)

// prepare comes before any call that may open the driver. The caller holds l.mu.
func (l *library) prepare(function string) error {
	if l.prepared {
		return nil
	}
	if l.wouldHang() {
		return fmt.Errorf("%s: %w: %s never returns when it cannot read %s, as on a kernel without loadable "+
			"modules or in a sandbox that hides the file. Make that file readable, or use ModeStaged, which "+
			"does not need libcufile: %w", function, ErrWouldHang, l.path, moduleList, errors.ErrUnsupported)
	}
	if err := divertLog(); err != nil {
		return fmt.Errorf("%s: set %s: %w", function, logEnv, err)
	}
	l.prepared = true
	return nil
}

// wouldHang goes by the library's text, not its version. 1.13 to 1.17 name the module list and spin
// without it, and 1.7 does neither; this way the releases between and after need no table.
func (l *library) wouldHang() bool {
	if C.pcf_can_open(cString(moduleList)) {
		return false
	}
	if users, _ := l.UseCount(); users > 0 {
		return false // it is past that point already
	}
	text, err := os.ReadFile(l.path)
	return err != nil || bytes.Contains(text, []byte(moduleList))
}

// divertLog keeps cufile.log out of the working directory. The variable is the only means that every
// release honours, and it overrides cufile.json. Only C's environment gets it, so os/exec does not pass it on.
func divertLog() error {
	if path := C.getenv(cString(logEnv)); path != nil && *path != 0 {
		return nil
	}
	for _, name := range []string{"/etc/cufile.json", os.Getenv("CUFILE_ENV_PATH_JSON")} { // cuFile reads both
		if config, err := os.ReadFile(name); err == nil && namesLogDir(config) {
			return nil
		}
	}
	if failed, err := C.setenv(cString(logEnv), cString(os.DevNull), 1); failed != 0 {
		return err
	}
	return nil
}

// namesLogDir reads a cufile.json, which is JSON with comments in any encoding. The last one may lack its newline.
func namesLogDir(config []byte) bool {
	plain, err := hujson.Standardize(append(bytes.ToValidUTF8(config, nil), '\n'))
	var settings struct{ Logging struct{ Dir string } }
	return err == nil && json.Unmarshal(plain, &settings) == nil && settings.Logging.Dir != ""
}
