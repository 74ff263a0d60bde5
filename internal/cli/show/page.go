// Package show lays out a hub's answers for people to read. All that it returns is safe to print,
// whatever a site has sent.
package show

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/human"
)

const (
	// maxColumnWidth is as far as a column grows. A longer cell shifts only the rest of its own row.
	maxColumnWidth = 48
	// mostNames is how many names a sentence lists.
	mostNames = 8
	none      = "-"
)

// page is lines of printable text.
type page struct{ strings.Builder }

func (p *page) line(format string, args ...any) {
	p.WriteString(strings.TrimRight(diag.Printable(fmt.Sprintf(format, args...)), " ") + "\n")
}

// message is line for a text that may end in a stack.
func (p *page) message(format string, args ...any) {
	p.WriteString(strings.TrimRight(diag.PrintableStack(fmt.Sprintf(format, args...)), " ") + "\n")
}

// lines writes a text with a note after its first line.
func (p *page) lines(text, note string) {
	first, rest, _ := strings.Cut(text, "\n")
	p.WriteString(diag.PrintableLines(first+note+"\n"+rest) + "\n")
}

func (p *page) heading(text string) { p.WriteString("\n" + text + "\n") }

// table writes aligned rows, the first of which is the header. A header that starts with '>' has
// its column set to the right.
func (p *page) table(indent string, rows [][]string) {
	columns := make([]column, len(rows[0]))
	for i := range columns {
		rows[0][i], columns[i].right = strings.CutPrefix(rows[0][i], ">")
	}
	for _, row := range rows {
		widen(columns, row)
	}
	for _, row := range rows {
		p.row(indent, columns, row)
	}
}

type column struct {
	width int
	right bool
}

func widen(columns []column, cells []string) {
	for i, cell := range cells {
		columns[i].width = max(columns[i].width, min(width(cell), maxColumnWidth))
	}
}

func (p *page) row(indent string, columns []column, cells []string) {
	padded := make([]string, len(cells))
	for i, cell := range cells {
		padding := strings.Repeat(" ", max(columns[i].width-width(cell), 0))
		if padded[i] = cell + padding; columns[i].right {
			padded[i] = padding + cell
		}
	}
	p.line("%s%s", indent, strings.Join(padded, "  "))
}

func width(text string) int {
	return (&runewidth.Condition{StrictEmojiNeutral: true}).StringWidth(diag.Printable(text))
}

func orNone(text string) string { return cmp.Or(text, none) }

func plural(n int, noun string) string { return human.Plural(int64(n), noun) }

// instant writes a time in UTC, to the millisecond.
func instant(t time.Time) string {
	if t.IsZero() {
		return none
	}
	return t.UTC().Format("2006-01-02T15:04:05.999Z")
}

func ago(t, now time.Time) string {
	if t.IsZero() {
		return none
	}
	return human.Span(now.Sub(t)) + " ago"
}

// groups sorts items by a key, in the order in which each key first appears.
func groups[T any, K comparable](items []T, key func(T) K) [][]T {
	var all [][]T
	index := map[K]int{}
	for _, item := range items {
		i, seen := index[key(item)]
		if !seen {
			i, all = len(all), append(all, nil)
			index[key(item)] = i
		}
		all[i] = append(all[i], item)
	}
	return all
}

func each[T any](items []T, text func(T) string) []string {
	texts := make([]string, len(items))
	for i, item := range items {
		texts[i] = text(item)
	}
	return texts
}
