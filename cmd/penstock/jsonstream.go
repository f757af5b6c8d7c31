package main

import (
	"bufio"
	"context"
	"io"
	"maps"
	"slices"
	"strings"
)

// A jsonStream writes a report as writeJSON does, but its long members piece by piece. Encoded at once, the
// report of a large header would take several times the memory of the header. The first error sticks.
type jsonStream struct {
	ctx context.Context
	out *bufio.Writer
	err error
}

// startJSON writes the members of head, which has at least one.
func startJSON[Report any](ctx context.Context, w io.Writer, head Report) *jsonStream {
	s := &jsonStream{ctx: ctx, out: bufio.NewWriter(w)}
	s.write(strings.TrimSuffix(encodeIn(s, head, ""), "\n}"))
	return s
}

func encodeIn[Value any](s *jsonStream, v Value, indent string) (text string) {
	if s.err == nil {
		text, s.err = encodeJSON(v, indent)
	}
	return text
}

func (s *jsonStream) write(text string) {
	if s.err == nil {
		_, s.err = s.out.WriteString(text)
	}
	if s.err == nil {
		s.err = s.ctx.Err()
	}
}

const elementIndent = "    "

func (s *jsonStream) member(name, open, shut string, count int, element func(i int)) {
	s.write(",\n  \"" + name + "\": " + open)
	for i := 0; i < count && s.err == nil; i++ {
		if i > 0 {
			s.write(",")
		}
		s.write("\n" + elementIndent)
		element(i)
	}
	if count > 0 {
		s.write("\n  ")
	}
	s.write(shut)
}

func (s *jsonStream) tensors(count int, tensor func(i int) tensorReport) {
	s.member("tensors", "[", "]", count, func(i int) {
		t := tensor(i)
		name := t.Name
		t.Name = ""
		before, after, _ := strings.Cut(encodeIn(s, t, elementIndent), `""`) // the name is the first member
		s.write(before)
		s.quote(name)
		s.write(after)
	})
}

func (s *jsonStream) texts(name string, all map[string]string) {
	keys := sortedKeys(s.ctx, all)
	s.member(name, "{", "}", len(keys), func(i int) {
		s.quote(keys[i])
		s.write(": ")
		s.quote(all[keys[i]])
	})
}

func (s *jsonStream) quote(text string) {
	s.write(`"`)
	for piece := range piecesOf(text) {
		if quoted := encodeIn(s, piece, ""); s.err == nil {
			s.write(quoted[1 : len(quoted)-1])
		}
	}
	s.write(`"`)
}

func (s *jsonStream) end() error {
	s.write("\n}\n")
	if s.err != nil {
		return s.err
	}
	return s.out.Flush()
}

// sortedKeys gives none if ctx ends, as millions take seconds.
func sortedKeys(ctx context.Context, all map[string]string) []string {
	sorted := make(chan []string, 1)
	go func() {
		keys := slices.AppendSeq(make([]string, 0, len(all)), maps.Keys(all))
		slices.Sort(keys)
		sorted <- keys
	}()
	select {
	case keys := <-sorted:
		return keys
	case <-ctx.Done():
		return nil
	}
}
