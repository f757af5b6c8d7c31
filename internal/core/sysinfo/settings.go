package sysinfo

import (
	"cmp"
	"encoding/json"
	"errors"
	"io/fs"
	"strconv"
)

// Settings are those of cuFile that decide between DMA and its compatibility mode. A nil one is unknown.
type Settings struct {
	Path        string `json:"path"`            // empty if there is no file, and cuFile's defaults hold
	Error       string `json:"error,omitempty"` // why the file cannot be read
	P2PDMA      *bool  `json:"use_pci_p2pdma"`
	AllowCompat *bool  `json:"allow_compat_mode"` // its default differs between releases
	ForceCompat *bool  `json:"force_compat_mode"`
}

// Settings reads cufile.json, and the variables that override it.
func (h Host) Settings() Settings {
	named := h.Variable(configVariable)
	s := Settings{Path: cmp.Or(named, defaultConfig)}
	config, err := readConfig(h.Path(s.Path))
	if errors.Is(err, fs.ErrNotExist) && named == "" {
		s.Path, err = "", nil
	}
	var properties struct {
		Allow *bool `json:"allow_compat_mode"`
		Force bool  `json:"force_compat_mode"`
	}
	if text := config["properties"]; err == nil && text != nil {
		err = json.Unmarshal(text, &properties)
	}
	if err != nil {
		s.Error = err.Error()
	} else {
		s.P2PDMA, s.AllowCompat, s.ForceCompat = new(mentionsP2PDMA(config)), properties.Allow, &properties.Force
	}
	for variable, setting := range map[string]**bool{
		p2pdmaVariable: &s.P2PDMA, "CUFILE_ALLOW_COMPAT_MODE": &s.AllowCompat, "CUFILE_FORCE_COMPAT_MODE": &s.ForceCompat,
	} {
		if on, err := strconv.ParseBool(h.Variable(variable)); err == nil {
			*setting = &on
		}
	}
	return s
}
