package builder

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

const defaultSwitch = "DS_BUILD_OPS"

// A setting is what a switch asks for. The zero value means detect.
type setting struct {
	variable string
	on, off  bool
}

func (p *Plan) read(variable string) (setting, error) {
	value := strings.TrimSpace(p.host.Getenv(variable))
	if variable == "" || value == "" {
		return setting{}, nil
	}
	on, err := strconv.ParseBool(value)
	if err != nil {
		return setting{}, fmt.Errorf("%s=%s is neither 0 nor 1", variable, value)
	}
	return setting{variable, on, !on}, nil
}

// settings gives each op its switch, or the default. It takes a malformed switch as unset, which Err reports.
func (p *Plan) settings() map[*Op]setting {
	all, _ := p.read(defaultSwitch)
	settings := map[*Op]setting{}
	for _, r := range slices.Backward(p.Results) {
		if own, _ := p.read(r.Op.Switch); own.variable != "" {
			settings[r.Op] = own
		} else if settings[r.Op].variable == "" {
			settings[r.Op] = all
		}
		// DS_BUILD_OPS=0 DS_BUILD_GDS=1 asks for gds, and so for what gds requires.
		if s := settings[r.Op]; s.on {
			for _, required := range r.Op.Requires {
				settings[required] = s
			}
		}
	}
	return settings
}

// choose passes verdicts on to the ops that depend on them, and applies the switches.
func (p *Plan) choose() {
	settings := p.settings()
	for _, r := range p.Results {
		var without *Result
		for _, op := range r.Op.Requires {
			required := p.result(op)
			if required == nil {
				continue
			}
			if !required.Compatible && p.noCgo == nil {
				r.refuse("needs "+op.Name+": "+required.unmet, required.cure)
			}
			if !required.Selected {
				without = required
			}
		}
		skip, _ := p.read(r.Op.SkipSwitch)
		s := settings[r.Op]
		tagged := slices.Contains(p.userTags(), r.Op.TagOff)
		skippable := r.Op.SkipSwitch != "" && p.noCgo == nil && !r.broken
		r.Selected = (r.Compatible || skippable && skip.on) && !s.off && !tagged && without == nil
		switch {
		case !r.Compatible && r.Selected:
			r.Reason, r.Remedy = "built because of "+skip.variable+"=1, although here it is not compatible ("+r.unmet+")", ""
		case !r.Compatible && skippable && !skip.on:
			r.Reason, r.Remedy = r.unmet, r.cure+" To build it for another machine, set "+r.Op.SkipSwitch+"=1."
		case !r.Compatible && !skippable:
			r.Reason, r.Remedy = r.unmet, r.cure
		case s.off:
			r.Reason, r.Remedy = "left out by "+s.variable+"=0", "Unset "+s.variable+" and build again."
		case tagged:
			r.Reason, r.Remedy = "left out by the tag "+r.Op.TagOff+" in GOFLAGS", "Remove that tag and build again."
		case without != nil:
			r.Reason, r.Remedy = "needs "+without.Op.Name+": "+without.Reason, without.Remedy
		}
	}
}

// Err says why the plan cannot be carried out: a switch is malformed, or demands an op that cannot be built.
func (p *Plan) Err() error {
	errs := []error{p.err}
	variables := []string{defaultSwitch}
	settings := p.settings()
	for _, r := range p.Results {
		variables = append(variables, r.Op.Switch, r.Op.SkipSwitch)
		if s := settings[r.Op]; s.on && !r.Selected {
			errs = append(errs, fmt.Errorf("%s=1, but %s cannot be built: %s. %s", s.variable, r.Op.Name, r.Reason, r.Remedy))
		}
	}
	slices.Sort(variables)
	for _, variable := range slices.Compact(variables) {
		_, err := p.read(variable)
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
