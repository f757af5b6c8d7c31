package sysinfo

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"

	"github.com/tailscale/hujson"
)

const (
	defaultConfig  = "/etc/cufile.json"
	configVariable = "CUFILE_ENV_PATH_JSON"
	p2pdmaVariable = "CUFILE_USE_PCIP2PDMA"
)

// DMASupport returns nil if the kernel side could do GPUDirect DMA: nvidia-fs is loaded, or cuFile is told to use
// the kernel's P2PDMA. That is necessary for DMA, and no evidence that a given file gets it.
func (h Host) DMASupport() error {
	// A container may hide either of the two.
	if h.Exists("/proc/driver/nvidia-fs/version") || h.Exists("/sys/module/nvidia_fs/initstate") {
		return nil
	}
	if err := h.p2pdma(); err != nil {
		return fmt.Errorf("the nvidia-fs kernel module is not loaded and %w. Install nvidia-gds and run "+
			"`modprobe nvidia_fs`, or, with CUDA 12.8 or later and NVMe, set use_pci_p2pdma in cufile.json", err)
	}
	return nil
}

// p2pdma returns nil if cuFile's settings switch P2PDMA on. As in cuFile, the variable beats the file.
func (h Host) p2pdma() error {
	if on, err := strconv.ParseBool(h.Variable(p2pdmaVariable)); err == nil {
		if on {
			return nil
		}
		return fmt.Errorf("%s switches P2PDMA off", p2pdmaVariable)
	}
	named := h.Variable(configVariable)
	name := cmp.Or(named, defaultConfig)
	config, err := readConfig(h.Path(name))
	switch {
	case errors.Is(err, fs.ErrNotExist) && named == "":
		return fmt.Errorf("P2PDMA is off (there is no %s)", name)
	case err != nil:
		return fmt.Errorf("the P2PDMA setting in %s cannot be read (%w)", name, err)
	case !mentionsP2PDMA(config):
		return fmt.Errorf("P2PDMA is off in %s", name)
	}
	return nil
}

// A section is one JSON object of cufile.json.
type section map[string]json.RawMessage

func readConfig(path string) (section, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	// The file has comments, and the last one may lack the newline that ends it.
	if text, err = hujson.Standardize(append(text, '\n')); err != nil {
		return nil, err
	}
	var config section
	return config, json.Unmarshal(text, &config)
}

// mentionsP2PDMA looks at every depth, because cuFile has the switch under properties and again for each kind of
// block device and file system.
func mentionsP2PDMA(s section) bool {
	for key, value := range s {
		if key == "use_pci_p2pdma" && string(value) == "true" {
			return true
		}
		var inner section
		if json.Unmarshal(value, &inner) == nil && mentionsP2PDMA(inner) {
			return true
		}
	}
	return false
}
