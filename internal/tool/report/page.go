package report

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// A Style suits the text to a terminal. The zero value is for a file.
type Style struct {
	Colour bool
	Width  int // at which to wrap; zero means never
}

// A page is text being laid out. Everything on it is cleaned, as names and tools' output could drive a terminal.
type page struct {
	strings.Builder
	Style
}

const bold = "1"

var colours = map[string]string{"yes": "32", string(OK): "32", string(No): "31", string(Warn): "33", unknown: "2"}

func (p *page) paint(colour, text string) string {
	if !p.Colour || colour == "" {
		return text
	}
	return "\x1b[" + colour + "m" + text + "\x1b[0m"
}

func clean(text string) string {
	return strings.Map(func(r rune) rune {
		switch {
		case unicode.IsSpace(r):
			return ' '
		case !unicode.IsGraphic(r):
			return utf8.RuneError
		}
		return r
	}, text)
}

// table aligns rows after a blank line, and wraps each one's last cell. Heading says that the first row is one.
func (p *page) table(heading bool, rows ...[]string) {
	if p.Len() > 0 {
		p.WriteByte('\n')
	}
	widths := map[int]int{}
	for _, row := range rows {
		for i, cell := range row[:len(row)-1] {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	for n, row := range rows {
		column := 0
		for i, cell := range row {
			cell = clean(cell)
			colour := colours[cell]
			if heading && n == 0 {
				colour = bold
			}
			if i == len(row)-1 {
				p.WriteString(p.paint(colour, p.wrap(cell, column)) + "\n")
				break
			}
			p.WriteString(p.paint(colour, cell) + strings.Repeat(" ", widths[i]+2-utf8.RuneCountInString(cell)))
			column += widths[i] + 2
		}
	}
}

// wrap breaks text that starts at a column, and indents the further lines to it.
func (p *page) wrap(text string, column int) string {
	room := p.Width - column
	if room < 30 {
		return text
	}
	var lines []string
	for len(text) > room {
		at := strings.LastIndexByte(text[:room+1], ' ')
		if at <= 0 {
			break
		}
		lines, text = append(lines, text[:at]), text[at+1:]
	}
	return strings.Join(append(lines, text), "\n"+strings.Repeat(" ", column))
}

func word(answer *bool) string {
	switch {
	case answer == nil:
		return "-"
	case *answer:
		return "yes"
	}
	return "no"
}
