package safetensors

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/penstock-go/penstock/internal/format"
	"github.com/penstock-go/penstock/internal/tensor"
)

// maxDepth is the limit of the format's reference implementation.
const maxDepth = 128

// A scanner reads JSON strictly, as a stream. Package encoding/json repairs invalid text where the
// format refuses it, and its token decoder takes longer over 10,000 tensors than their data takes to load.
//
// The first error sticks, and makes every later call return at once.
type scanner struct {
	in     io.Reader
	buffer []byte
	// input is a copy of what was read last. Plain strings are parts of it, and so cost no allocation each.
	input string
	at    int
	// before counts the bytes before input. It and at stand still after an error, and so say where that is.
	before int64
	token  []byte
	shape  []int64 // grows here, so that each tensor's own is made once and exactly
	depth  int
	ended  bool // a read has met the end of the input
	err    error
}

func newScanner(r io.Reader) *scanner { return &scanner{in: r, buffer: make([]byte, 64<<10)} }

func (s *scanner) fail(message string, args ...any) {
	if s.err == nil {
		s.err = format.Malformed(message, args...)
	}
}

// fill reports whether there is input left, after reading more if need be.
func (s *scanner) fill() bool { return s.err == nil && (s.at < len(s.input) || s.read()) }

func (s *scanner) read() bool {
	n, err := io.ReadAtLeast(s.in, s.buffer, 1)
	s.before, s.input, s.at = s.before+int64(len(s.input)), string(s.buffer[:n]), 0
	if errors.Is(err, io.EOF) {
		s.ended = true
	} else {
		s.err = err
	}
	return err == nil
}

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

// peek returns the next byte that is not white space. It reports false at the end, or after an error.
func (s *scanner) peek() (byte, bool) {
	for ; s.fill(); s.at++ {
		if c := s.input[s.at]; !isSpace(c) {
			return c, true
		}
	}
	return 0, false
}

func (s *scanner) accept(want byte) bool {
	c, ok := s.peek()
	if ok && c == want {
		s.at++
	}
	return ok && c == want
}

func (s *scanner) expect(want byte) {
	if s.accept(want) {
		return
	}
	if c, ok := s.peek(); ok {
		s.fail("the JSON has %q where %q belongs", c, want)
	} else {
		s.fail("the JSON ends where %q belongs", want)
	}
}

func (s *scanner) end() {
	if c, ok := s.peek(); ok {
		s.fail("the JSON is followed by %q", c)
	}
}

// array calls element at each one, which must consume it.
func (s *scanner) array(element func()) { s.sequence('[', ']', element) }

// object calls member at each value, which must consume it.
func (s *scanner) object(member func(key string)) {
	s.sequence('{', '}', func() {
		key := s.text()
		if s.expect(':'); s.err == nil {
			member(key)
		}
	})
}

func (s *scanner) sequence(open, shut byte, item func()) {
	if s.depth++; s.depth > maxDepth {
		s.fail("the JSON is nested more than %d deep", maxDepth)
	}
	if s.expect(open); !s.accept(shut) {
		for more := s.err == nil; more; more = s.accept(',') {
			item()
		}
		s.expect(shut)
	}
	s.depth--
}

func (s *scanner) text() string {
	s.expect('"')
	if text, ok := s.plainText(); ok {
		return text
	}
	s.token = append(s.token[:0], '"')
	escapes := false
	for escaped := false; s.err == nil; {
		if !s.fill() || s.input[s.at] < ' ' {
			s.fail("a string in the JSON is not closed, or has a control character")
			return ""
		}
		if !escaped && s.takeRun() {
			continue
		}
		c := s.input[s.at]
		s.at++
		if s.token = append(s.token, c); c == '"' && !escaped {
			break
		}
		escaped = c == '\\' && !escaped
		escapes = escapes || escaped
	}
	switch {
	case s.err != nil:
	case !utf8.Valid(s.token):
		s.fail("the JSON is not valid UTF-8")
	case escapes:
		return s.unescape()
	default:
		return string(s.token[1 : len(s.token)-1])
	}
	return ""
}

// takeRun adds to the token the input up to the next quote, escape or control character, if there is any before it.
func (s *scanner) takeRun() bool {
	rest := s.input[s.at:]
	n := 0
	for n < len(rest) && rest[n] >= ' ' && rest[n] != '"' && rest[n] != '\\' {
		n++
	}
	s.token = append(s.token, rest[:n]...)
	s.at += n
	return n > 0
}

// plainText takes the rest of a string that is all in the input, in ASCII and without escapes, as nearly
// all are.
func (s *scanner) plainText() (text string, ok bool) {
	rest := s.input[s.at:]
	for i := range len(rest) {
		switch c := rest[i]; {
		case c == '"' && s.err == nil:
			s.at += i + 1
			return rest[:i], true
		case c < ' ' || c >= utf8.RuneSelf || c == '\\':
			return "", false
		}
	}
	return "", false
}

func (s *scanner) unescape() (text string) {
	// A shard of a checkpoint has a long string of JSON, whose only escapes are of quotes.
	if body := s.token[1 : len(s.token)-1]; bytes.Count(body, []byte(`\`)) == bytes.Count(body, []byte(`\"`)) {
		var b strings.Builder
		b.Grow(len(body))
		for part := range bytes.SplitSeq(body, []byte(`\`)) {
			b.Write(part)
		}
		return b.String()
	}
	if err := json.Unmarshal(s.token, &text); err != nil {
		s.fail("a string in the JSON has a bad escape")
	} else if strings.ContainsRune(text, utf8.RuneError) && hasHalfPair(s.token) {
		s.fail("a string in the JSON has half a surrogate pair")
	}
	return text
}

// hasHalfPair looks for a lone surrogate in a quoted string whose escapes are well formed.
func hasHalfPair(quoted []byte) bool {
	wantLow := false
	for i := 0; i < len(quoted); i++ {
		var unit uint64
		if quoted[i] == '\\' {
			if i++; quoted[i] == 'u' {
				unit, _ = strconv.ParseUint(string(quoted[i+1:i+5]), 16, 16)
				i += 4
			}
		}
		if isLow := unit&0xfc00 == 0xdc00; isLow != wantLow {
			return true
		}
		wantLow = unit&0xfc00 == 0xd800
	}
	return false
}

// word returns a number, true, false or null, unchecked.
func (s *scanner) word() []byte {
	s.token = s.token[:0]
	s.peek()
	for s.fill() && len(s.token) < 1024 {
		c := s.input[s.at]
		if c == ',' || c == ']' || c == '}' || isSpace(c) {
			break
		}
		s.token = append(s.token, c)
		s.at++
	}
	return s.token
}

// null consumes a null, if one is next.
func (s *scanner) null() bool {
	c, _ := s.peek()
	if c == 'n' && string(s.word()) != "null" {
		s.fail("the JSON has %q", tensor.Clip(string(s.token)))
	}
	return c == 'n'
}

func (s *scanner) count() int64 {
	word := s.word()
	n, err := strconv.ParseUint(string(word), 10, 63)
	if err != nil || len(word) > 1 && word[0] == '0' {
		s.fail("%q is not a whole number from 0 to 2^63-1", tensor.Clip(string(word)))
	}
	return int64(n)
}

func (s *scanner) skip() {
	switch c, _ := s.peek(); c {
	case '{':
		s.object(func(string) { s.skip() })
	case '[':
		s.array(s.skip)
	case '"':
		s.text()
	default:
		if word := s.word(); !json.Valid(word) {
			s.fail("the JSON has %q", tensor.Clip(string(word)))
		}
	}
}

// within names the part of the file in which parse fails.
func (s *scanner) within(kind, name string, parse func()) {
	if parse(); s.err != nil {
		s.err = fmt.Errorf("%s %q: %w", kind, tensor.Clip(name), s.err)
	}
}
