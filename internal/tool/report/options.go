package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/term"
)

// directName is the requirement, and the route, of a read by DMA.
const directName = "gds-direct"

// Options are the flags of `check`.
type Options struct {
	JSON, Labels, Verbose bool
	Dir                   string
	Require               []string // each a list with commas
}

func (o Options) required() []string {
	var names []string
	for _, list := range o.Require {
		for name := range strings.SplitSeq(list, ",") {
			if name = strings.TrimSpace(name); !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return names
}

// Validate returns what is wrong with the options as typed. An empty requirement is wrong, so that an unset variable
// in a script does not pass for a machine that has everything.
func (o Options) Validate(s Subject) error {
	if o.Labels && (o.JSON || o.Verbose) {
		return errors.New("--labels does not go with --json or --verbose")
	}
	var choices []string
	for _, op := range s.Ops {
		if op != nil {
			choices = append(choices, op.Name)
		}
	}
	if s.Program == Penstock {
		choices = append(choices, directName)
	} else if o.Dir != "" {
		return errors.New("only Penstock's own command examines a folder: run `penstock check --dir`")
	}
	if unknown := slices.DeleteFunc(o.required(), func(name string) bool { return slices.Contains(choices, name) }); len(unknown) > 0 {
		return fmt.Errorf("--require does not know %q. Choose from %s", unknown, strings.Join(choices, ", "))
	}
	return nil
}

// Check writes the report as the options ask, and then fails if something required is not usable.
func Check(ctx context.Context, w io.Writer, s Subject, o Options) error {
	r, err := Gather(ctx, s, o)
	if err != nil {
		return err
	}
	var text string
	switch {
	case o.Labels:
		text = r.Labels()
	case o.JSON:
		if text, err = r.JSON(); err != nil {
			return err
		}
	default:
		text = r.Text(styleFor(w))
	}
	if _, err := io.WriteString(w, text); err != nil {
		return err
	}
	return r.unmet(o.required())
}

func styleFor(w io.Writer) Style {
	f, ok := w.(*os.File)
	if !ok || !term.IsTerminal(int(f.Fd())) {
		return Style{}
	}
	width, _, _ := term.GetSize(int(f.Fd())) // zero, if it fails, wraps nothing
	return Style{Colour: os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb", Width: width}
}

// unmet counts unknown as not usable: a job must not start on a guess.
func (r *Report) unmet(names []string) error {
	var errs []error
	for _, name := range names {
		op := r.op(name)
		usable, why := op.Usable, op.Reason
		if name == directName {
			usable, why = r.GDSDirect, r.finding(directName).Detail
		} else if usable == nil {
			why = cmp.Or(op.Detail, strings.Join(r.Notes, " "))
		}
		if usable == nil {
			errs = append(errs, fmt.Errorf("%s is required, and not known to be usable: %s", name, why))
		} else if !*usable {
			errs = append(errs, fmt.Errorf("%s is required, and not usable: %s", name, why))
		}
	}
	return errors.Join(errs...)
}
