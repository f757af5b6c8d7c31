// Package dsconfig reads DeepSpeed's JSON files as people save them, and writes its "aio" block.
package dsconfig

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/tailscale/hujson"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// A Member is one key of a JSON object, with its value.
type Member struct {
	Key   string
	Value Value
}

// ParseObject returns the members of the object in data, in order and with any duplicates.
func ParseObject(data []byte) ([]Member, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return nil, err
	}
	// JSON has no NUL, and its own characters are ASCII, which UTF-16 without a mark pads with them.
	text := strings.TrimLeft(strings.ReplaceAll(string(decoded), "\x00", ""), "\ufeff")
	// A no-break space comes with text that was copied from a web page.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(text)
	// So does a Markdown fence. Its lines stay, empty, to keep the line numbers in errors right.
	text = quoteNonNumbers(regexp.MustCompile("(?m)^```\\w*[ \t]*$").ReplaceAllString(text, ""))
	text = tunerSummary.ReplaceAllStringFunc(text, keepLineBreaks)
	switch trimmed := strings.TrimSpace(text); {
	case trimmed == "":
		return nil, errors.New("the file is empty")
	case trimmed[0] == '"': // DeepSpeed's manual shows the block without the outer braces
		text = "{" + text + "\n}"
	}
	root, err := hujson.Parse([]byte(text + "\n"))
	if err != nil {
		return nil, fmt.Errorf("not JSON: %s", strings.TrimPrefix(err.Error(), "hujson: "))
	}
	members, ok := Value{root.Value}.members()
	if !ok {
		return nil, fmt.Errorf("want a JSON object, not %s", Value{root.Value})
	}
	return members, nil
}

// tunerSummary ends what ds_nvme_tune prints before its block.
var tunerSummary = regexp.MustCompile(`(?ms)\A.*^Best performance \(GB/sec\):[^\n]*`)

// keepLineBreaks empties lines, so that the line numbers in errors stay right.
func keepLineBreaks(text string) string { return strings.Repeat("\n", strings.Count(text, "\n")) }

// quoteNonNumbers makes strings of NaN and Infinity, which Python reads and writes, and JSON does not have.
func quoteNonNumbers(text string) string {
	tokens := regexp.MustCompile(`"(?:[^"\\]|\\.)*"|//.*|(?s:/\*.*?\*/)|NaN|-?Infinity`)
	return tokens.ReplaceAllStringFunc(text, func(token string) string {
		if token[0] == '"' || token[0] == '/' {
			return token
		}
		return `"` + token + `"`
	})
}
