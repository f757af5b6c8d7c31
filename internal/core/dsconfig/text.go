// Package dsconfig reads DeepSpeed's JSON files as people save them, and writes its "aio" block.
package dsconfig

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf16"

	"github.com/tailscale/hujson"
)

// A Member is one key of a JSON object, with its value.
type Member struct {
	Key   string
	Value Value
}

// ParseObject returns the members of the object in data, in order and with any duplicates.
func ParseObject(data []byte) ([]Member, error) {
	text := strings.TrimLeft(decode(data), "\ufeff")
	// A no-break space comes with text that was copied from a web page.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(text)
	// So does a Markdown fence. Its lines stay, empty, to keep the line numbers in errors right.
	text = quoteNonNumbers(regexp.MustCompile("(?m)^```\\w*[ \t]*$").ReplaceAllString(text, ""))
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

// decode goes by the byte order mark or, as JSON starts with ASCII, by where the first zero byte is.
func decode(data []byte) string {
	var order binary.ByteOrder
	switch {
	case len(data) < 2:
		return string(data)
	case bytes.HasPrefix(data, []byte{0xff, 0xfe}), data[1] == 0:
		order = binary.LittleEndian
	case bytes.HasPrefix(data, []byte{0xfe, 0xff}), data[0] == 0:
		order = binary.BigEndian
	default:
		// A legacy code page can only affect comments and strings that are not ours.
		return strings.ToValidUTF8(string(data), "\ufffd")
	}
	units := make([]uint16, len(data)/2)
	for i := range units {
		units[i] = order.Uint16(data[2*i:])
	}
	return string(utf16.Decode(units))
}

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
