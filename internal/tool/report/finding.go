package report

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/penstock-go/penstock/internal/tool/machine"
)

// A Finding is the verdict on one fact. Each no and each warning has a remedy.
type Finding struct {
	Section string `json:"section"`
	Name    string `json:"name"`
	Status  Status `json:"status"`
	Detail  string `json:"detail"`
	Remedy  string `json:"remedy,omitempty"`
}

// A Status is a verdict in one word.
type Status string

// The verdicts.
const (
	OK      Status = "ok"
	Warn    Status = "warn" // it may cost speed, or fail under load
	No      Status = "no"
	Unknown Status = "unknown"
	Info    Status = "info" // neither good nor bad
)

// The sections.
const (
	inVersions  = "versions"
	inGPUs      = "gpus"
	inGPUDirect = "gpudirect"
	inLimits    = "limits"
	inDir       = "dir"
)

const unknown = string(Unknown)

// A verdict records a finding whose section and name are already given.
type verdict func(status Status, detail, remedy string)

func (r *Report) about(section, name string) verdict {
	return func(status Status, detail, remedy string) {
		r.Findings = append(r.Findings, Finding{section, name, status, detail, remedy})
	}
}

func (r *Report) finding(name string) Finding {
	if i := slices.IndexFunc(r.Findings, func(f Finding) bool { return f.Name == name }); i >= 0 {
		return r.Findings[i]
	}
	return Finding{}
}

func orUnknown(text string) string { return cmp.Or(text, unknown) }

func size(n int64) string {
	if n == machine.Unlimited {
		return "unlimited"
	}
	return humanize.IBytes(uint64(n))
}

// shown formats a number for which zero means unknown.
func shown[N int | int64](format string, n N) string {
	if n == 0 {
		return unknown
	}
	return fmt.Sprintf(format, n)
}
