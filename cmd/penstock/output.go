package main

import (
	"encoding/json"
	"fmt"
	"io"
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

// printableLines is printable for a message of several lines.
func printableLines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = printable(line)
	}
	return strings.Join(lines, "\n")
}

func formatBytes(n int64) string { return humanize.IBytes(uint64(n)) }
