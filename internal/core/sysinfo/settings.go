package sysinfo

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"slices"
	"strings"

	"github.com/tailscale/hujson"
)

const (
	defaultConfig  = "/etc/cufile.json"
	configVariable = "CUFILE_ENV_PATH_JSON"
	p2pdmaVariable = "CUFILE_USE_PCIP2PDMA"
	forceVariable  = "CUFILE_FORCE_COMPAT_MODE"
	allowVariable  = "CUFILE_ALLOW_COMPAT_MODE"
)

// Settings are those of cuFile that decide between DMA and its compatibility mode. A nil one is unknown.
type Settings struct {
	Path     string `json:"path"`            // the last file read; empty if cuFile's defaults hold
	Error    string `json:"error,omitempty"` // why the file cannot be read
	Accepted *bool  `json:"accepted"`        // libcufile's own verdict, which only the report asks for
	P2PDMA   *bool  `json:"use_pci_p2pdma"`  // the switch under properties, without which the others do nothing
	// P2PDMAStorage names the sections, such as block.nvme, whose own switch is on.
	P2PDMAStorage []string `json:"p2pdma_storage"`
	AllowCompat   *bool    `json:"allow_compat_mode"` // its default differs between releases
	ForceCompat   *bool    `json:"force_compat_mode"`
	Ignored       []string `json:"ignored_variables,omitempty"` // each as NAME=value
}

// A config is what we read of cufile.json.
type config struct {
	Properties struct {
		P2PDMA *bool `json:"use_pci_p2pdma"`
		Allow  *bool `json:"allow_compat_mode"`
		Force  *bool `json:"force_compat_mode"`
	}
	Block, FS map[string]json.RawMessage
}

// configFiles lists the files that cuFile reads. The one that the variable names changes only the keys that it has.
func (h Host) configFiles() []string {
	names := slices.Compact([]string{defaultConfig, h.Variable(configVariable)})
	return slices.DeleteFunc(names, func(name string) bool { return name == "" || !h.Exists(name) })
}

// Settings reads cuFile's files, and the variables that override them.
func (h Host) Settings() Settings {
	s := Settings{P2PDMA: new(false), ForceCompat: new(false), P2PDMAStorage: []string{}}
	for _, name := range h.configFiles() {
		c, err := h.readConfig(name)
		if err != nil {
			s = Settings{Path: name, Error: err.Error()}
			break
		}
		s.Path = name
		s.apply(c)
	}
	if named := h.Variable(configVariable); named != "" && !h.Exists(named) {
		s.Ignored = append(s.Ignored, configVariable+"="+named)
	}
	s.P2PDMA = cmp.Or(h.cufileSwitch(p2pdmaVariable), s.P2PDMA)
	s.ForceCompat = cmp.Or(h.cufileSwitch(forceVariable), s.ForceCompat)
	if h.cufileSwitch(allowVariable) != nil {
		s.AllowCompat = nil // 1.13 has this variable, and 1.17 does not
	}
	for _, name := range []string{p2pdmaVariable, forceVariable, allowVariable} {
		if value := h.Variable(name); value != "" && h.cufileSwitch(name) == nil {
			s.Ignored = append(s.Ignored, name+"="+value)
		}
	}
	return s
}

// cufileSwitch reads a variable as cuFile does, to which 1 and 0 mean nothing.
func (h Host) cufileSwitch(name string) *bool {
	switch strings.ToLower(h.Variable(name)) {
	case "true":
		return new(true)
	case "false":
		return new(false)
	}
	return nil
}

func (h Host) readConfig(name string) (c config, err error) {
	text, err := os.ReadFile(h.Path(name))
	if err != nil {
		return c, err
	}
	// The file has comments, in any encoding, and the last one may lack the newline that ends it.
	if text, err = hujson.Standardize(append(bytes.ToValidUTF8(text, nil), '\n')); err != nil {
		return c, err
	}
	err = json.Unmarshal(text, &c)
	return c, err
}

func (s *Settings) apply(c config) {
	s.P2PDMA = cmp.Or(c.Properties.P2PDMA, s.P2PDMA)
	s.AllowCompat = cmp.Or(c.Properties.Allow, s.AllowCompat)
	s.ForceCompat = cmp.Or(c.Properties.Force, s.ForceCompat)
	for group, sections := range map[string]map[string]json.RawMessage{"block.": c.Block, "fs.": c.FS} {
		for name, text := range sections {
			var section struct {
				On *bool `json:"use_pci_p2pdma"`
			}
			if json.Unmarshal(text, &section) != nil || section.On == nil {
				continue
			}
			s.P2PDMAStorage = slices.DeleteFunc(s.P2PDMAStorage, func(on string) bool { return on == group+name })
			if *section.On {
				s.P2PDMAStorage = append(s.P2PDMAStorage, group+name)
			}
		}
	}
	slices.Sort(s.P2PDMAStorage)
}
