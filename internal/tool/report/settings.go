package report

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/penstock-go/penstock/internal/core/sysinfo"
)

// LibrarySettings are what libcufile made of cufile.json and the variables. A nil one it would not say.
type LibrarySettings struct {
	Accepted                         bool
	P2PDMA, AllowCompat, ForceCompat *bool
}

// refusedFile finds which of its two files libcufile refused.
var refusedFile = regexp.MustCompile(`failed to load (?:user )?config: (.+) Invalid argument`)

// withVerdict puts the library's word above our reading of the file, as its parser is stricter in some things and
// laxer in others.
func withVerdict(s sysinfo.Settings, q *question) sysinfo.Settings {
	said := q.answer.Settings
	if said == nil {
		return s
	}
	if !said.Accepted {
		_, _, words := parse(q.log.Output)
		if named := refusedFile.FindStringSubmatch(q.log.Output); named != nil {
			s.Path = named[1]
		}
		return sysinfo.Settings{Path: s.Path, Error: "libcufile refuses it" + words, Accepted: new(false), Ignored: s.Ignored}
	}
	s.Accepted, s.Error = new(true), ""
	s.P2PDMA = cmp.Or(said.P2PDMA, s.P2PDMA)
	s.AllowCompat = cmp.Or(said.AllowCompat, s.AllowCompat)
	s.ForceCompat = cmp.Or(said.ForceCompat, s.ForceCompat)
	return s
}

func (r *Report) judgeSettings() {
	s := r.GPUDirect.Settings
	detail := cmp.Or(s.Path, "none, so cuFile's defaults hold")
	if s.AllowCompat != nil {
		detail += fmt.Sprintf("; allow_compat_mode is %t", *s.AllowCompat)
	}
	switch say := r.about(inGPUDirect, "cufile.json"); {
	case isFalse(s.Accepted):
		say(No, s.Path+": "+s.Error, "Correct the file. Comments are allowed, and trailing commas are not.")
	case isTrue(s.ForceCompat):
		say(No, "compatibility mode is forced", "Unset CUFILE_FORCE_COMPAT_MODE, and set force_compat_mode to false in cufile.json.")
	case s.Accepted == nil && s.Error != "":
		say(Unknown, fmt.Sprintf("%s looks wrong (%s), and libcufile gave no verdict: %s", s.Path, s.Error, r.noVerdict), "")
	case s.Accepted == nil && s.Path != "":
		say(Unknown, detail+"; libcufile gave no verdict: "+r.noVerdict, "")
	default:
		say(OK, detail, "")
	}
	if len(s.Ignored) > 0 {
		r.about(inGPUDirect, "variables")(Warn, "cuFile ignores "+strings.Join(s.Ignored, ", "),
			"Its switches take only true or false, CUFILE_ENV_PATH_JSON must name a file, and allow_compat_mode belongs in that file.")
	}
}
