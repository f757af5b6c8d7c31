package probe

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// macroMark starts the lines of the preprocessor's output that hold the macros' values.
const macroMark = "penstock_macro "

var (
	macroString = regexp.MustCompile(`^"[^"]*"( *"[^"]*")*$`)
	macroNumber = regexp.MustCompile(`^(?:(0[xX][[:xdigit:]]+|\d+)[uUlL]*|\d+(?:\.\d+)+)$`)
)

// HeaderVersion returns the version that a header's macros give, joined by dots. Each must be a string or a number,
// as ZLIB_VERSION is, or ZSTD_VERSION_MAJOR and ZSTD_VERSION_MINOR. Only the preprocessor runs, so it works for a
// cross compiler too.
func (c Compiler) HeaderVersion(ctx context.Context, header string, macros ...string) (string, *Trial) {
	if len(c.Command) == 0 {
		return "", &Trial{Err: errors.New("no C compiler")}
	}
	source := macroMark + strings.Join(macros, "\n"+macroMark) + "\n"
	// -imacros keeps the header's declarations out of the output.
	t := c.attempt(ctx, source, slices.Concat(c.Command, c.CFlags, []string{"-w", "-E", "-P", "-imacros", header, "probe.c"}))
	if !t.OK() {
		return "", t
	}
	var parts []string
	for line := range strings.Lines(t.Output) {
		value, isMacro := strings.CutPrefix(line, strings.TrimSpace(macroMark))
		if !isMacro || len(parts) == len(macros) {
			continue
		}
		part, err := macroValue(macros[len(parts)], strings.TrimSpace(value))
		if err != nil {
			return "", &Trial{Command: t.Command, Err: err}
		}
		parts = append(parts, part)
	}
	return strings.Join(parts, "."), t
}

func macroValue(name, expansion string) (string, error) {
	text := strings.Trim(expansion, "() ")
	number := macroNumber.FindStringSubmatch(text)
	switch {
	case text == name:
		return "", fmt.Errorf("it does not define %s", name)
	case macroString.MatchString(text): // C joins strings that follow each other
		return strings.NewReplacer(`"`, "", " ", "").Replace(text), nil
	case number == nil:
		return "", fmt.Errorf("%s is %q, which is neither a string nor a number", name, expansion)
	case strings.HasPrefix(strings.ToLower(text), "0x"):
		n, err := strconv.ParseUint(number[1], 0, 64)
		return strconv.FormatUint(n, 10), err
	}
	return strings.TrimRight(text, "uUlL"), nil
}
