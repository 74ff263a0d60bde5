package topology

import (
	"strings"
	"unicode/utf8"

	"github.com/goccy/go-yaml/token"

	"github.com/headwater/headwater/internal/diag"
)

// cursor turns lines and columns into offsets. Tokens come nearly in order, so it walks from the
// last one, where a scan from the start of the file would make reading quadratic.
type cursor struct {
	src                  *diag.Source
	lineStarts           []int
	line, column, offset int
}

func newCursor(src *diag.Source) *cursor {
	start := len(src.Text) - len(strings.TrimPrefix(src.Text, byteOrderMark))
	c := &cursor{src: src}
	for line := range strings.SplitAfterSeq(src.Text[start:], "\n") {
		c.lineStarts = append(c.lineStarts, start)
		start += len(line)
	}
	return c
}

// at returns the position of tk, or for nil the last position.
func (c *cursor) at(tk *token.Token) diag.Pos {
	if tk == nil || tk.Position == nil {
		return diag.Pos{Source: c.src, Offset: c.offset}
	}
	if line := min(max(tk.Position.Line, 1), len(c.lineStarts)); line != c.line {
		c.line, c.column, c.offset = line, 1, c.lineStarts[line-1]
	}
	text := c.src.Text
	for ; c.column > max(tk.Position.Column, 1); c.column-- {
		_, size := utf8.DecodeLastRuneInString(text[:c.offset])
		c.offset -= size
	}
	for ; c.column < tk.Position.Column && c.offset < len(text) && text[c.offset] != '\n'; c.column++ {
		_, size := utf8.DecodeRuneInString(text[c.offset:])
		c.offset += size
	}
	return diag.Pos{Source: c.src, Offset: c.offset}
}
