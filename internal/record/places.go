package record

import (
	"encoding/json"
	"strconv"
)

// A Place is where a piece lies in its tensor, and that tensor's shape.
type Place struct{ Start, Shape []int64 }

// Places builds the value of PlacesKey. A save does so before its snapshot, which package json would hold up by
// milliseconds.
type Places struct{ members []byte }

// Add takes a piece.
func (p *Places) Add(name string, place Place) {
	b := p.members
	if len(b) > 0 {
		b = append(b, ',')
	}
	b = append(AppendString(b, name), `:{"`+StartField+`":`...)
	b = append(AppendCounts(b, place.Start...), `,"`+ShapeField+`":`...)
	p.members = append(AppendCounts(b, place.Shape...), '}')
}

func (p *Places) String() string { return "{" + string(p.members) + "}" }

// AppendString appends what [json.Marshal] makes of s.
func AppendString(b []byte, s string) []byte {
	for i := range len(s) {
		if c := s[i]; c < ' ' || c > '~' || c == '"' || c == '\\' || c == '<' || c == '>' || c == '&' {
			quoted, _ := json.Marshal(s) // it takes any string
			return append(b, quoted...)
		}
	}
	return append(append(append(b, '"'), s...), '"')
}

// AppendCounts appends a JSON array.
func AppendCounts(b []byte, counts ...int64) []byte {
	b = append(b, '[')
	for i, n := range counts {
		if i > 0 {
			b = append(b, ',')
		}
		b = strconv.AppendInt(b, n, 10)
	}
	return append(b, ']')
}
