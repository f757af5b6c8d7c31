package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"iter"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// writeText fails when the text was not delivered, so that a full disk does not pass for an empty report.
func writeText(w io.Writer, text string) error {
	_, err := io.WriteString(w, text)
	return err
}

func writeJSON[Report any](w io.Writer, report Report) error {
	text, err := encodeJSON(report, "")
	if err != nil {
		return err
	}
	return writeText(w, text+"\n")
}

// encodeJSON starts each line but the first with indent.
func encodeJSON[Value any](v Value, indent string) (string, error) {
	text, err := json.MarshalIndent(v, indent, "  ")
	if err != nil {
		return "", err
	}
	// The encoder lets through some characters that a terminal obeys. They can only be inside strings.
	var b strings.Builder
	for _, r := range string(text) {
		if r == '\n' || unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String(), nil
}

// printable spells out whatever a terminal would obey instead of showing, such as an escape in a file name.
func printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		char := s[:size]
		if r == utf8.RuneError || !unicode.IsGraphic(r) {
			char = strings.Trim(strconv.Quote(char), `"`)
		}
		b.WriteString(char)
		s = s[size:]
	}
	return b.String()
}

// piecesOf cuts text between characters. Escaping makes it up to six times as long, and a header can be one string.
func piecesOf(text string) iter.Seq[string] {
	const pieceBytes = 64 << 10
	return func(yield func(string) bool) {
		start := 0
		for i := range text {
			if i-start >= pieceBytes {
				if !yield(text[start:i]) {
					return
				}
				start = i
			}
		}
		yield(text[start:])
	}
}

// writePrintable writes text between before and after. It leaves any error to Flush.
func writePrintable(w *bufio.Writer, before, text, after string) {
	_, _ = w.WriteString(before)
	for piece := range piecesOf(text) {
		_, _ = w.WriteString(printable(piece))
	}
	_, _ = w.WriteString(after)
}

// printableLines is printable for a message of several lines.
func printableLines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}

func formatBytes(n int64) string { return humanize.IBytes(uint64(n)) }
