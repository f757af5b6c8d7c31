package dsconfig

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/tailscale/hujson"
)

// A Value is any JSON value.
type Value struct{ json hujson.ValueTrimmed }

// String gives the value as it was written, or its kind if it is not a literal.
func (v Value) String() string {
	switch json := v.json.(type) {
	case hujson.Literal:
		return string(json)
	case *hujson.Array:
		return "a list"
	}
	return "an object"
}

// text is String without a string's quotes.
func (v Value) text() string {
	if literal, ok := v.json.(hujson.Literal); ok {
		return strings.TrimSpace(literal.String())
	}
	return v.String()
}

func (v Value) members() (members []Member, ok bool) {
	object, ok := v.json.(*hujson.Object)
	if !ok {
		return nil, false
	}
	for _, m := range object.Members {
		members = append(members, Member{Value{m.Name.Value}.text(), Value{m.Value.Value}})
	}
	return members, true
}

// List returns the elements of a list. Any other value is a list of one.
func (v Value) List() (elements []Value) {
	array, ok := v.json.(*hujson.Array)
	if !ok {
		return []Value{v}
	}
	for _, element := range array.Elements {
		elements = append(elements, Value{element.Value})
	}
	return elements
}

func (v Value) boolean() (bool, error) {
	if text := v.text(); text == "true" || text == "false" {
		return text == "true", nil
	}
	return false, errors.New("want true or false")
}

func (v Value) count() (int64, error) {
	n, err := strconv.ParseFloat(v.text(), 64)
	if err != nil || n < 1 || n > math.MaxInt32 || n != math.Trunc(n) {
		return 0, errors.New("want a whole number from 1")
	}
	return int64(n), nil
}

// ParseSize reads a positive number of bytes. K, M, G and T are powers of 1024, as in DeepSpeed's tools,
// with or without B or iB.
func ParseSize(text string) (int64, error) {
	syntax := regexp.MustCompile(`^(\d+(?:\.\d+)?(?:E[+-]?\d+)?) ?(?:([KMGT])I?)?B?$`)
	if parts := syntax.FindStringSubmatch(strings.ToUpper(strings.TrimSpace(text))); parts != nil {
		n, err := strconv.ParseFloat(parts[1], 64)
		if parts[2] != "" {
			n = math.Ceil(math.Ldexp(n, 10*(strings.Index("KMGT", parts[2])+1)))
		}
		if err == nil && n >= 1 && n <= 1<<53 && n == math.Trunc(n) {
			return int64(n), nil
		}
	}
	return 0, errors.New("want a positive, whole number of bytes, such as 1048576, 128K or 1M")
}
