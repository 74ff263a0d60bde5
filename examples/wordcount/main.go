// Wordcount counts the words of text files, wherever they are. Each site counts its own, and only
// the counts cross the WAN.
package main

import (
	"strings"
	"unicode"

	"github.com/headwater/headwater"
)

// Line is a row of the source.
type Line struct{ Text string }

// WordCount is a row of the result.
type WordCount struct {
	Word  string
	Count int
}

// tally is the accumulator: what a site knows of one word.
type tally struct{ count int }

func (t *tally) Add(string)         { t.count++ }
func (t *tally) Merge(other *tally) { t.count += other.count }

func split(line Line, emit func(string)) error {
	for word := range strings.FieldsFuncSeq(line.Text, func(r rune) bool { return !unicode.IsLetter(r) }) {
		emit(strings.ToLower(word))
	}
	return nil
}

func pipeline() *headwater.Pipeline {
	p := headwater.New()
	lines := headwater.From[Line](p, "lines", headwater.File("data/*.csv"))
	words := headwater.KeyBy(headwater.FlatMap(lines, split), func(word string) string { return word })
	headwater.Aggregate(words, headwater.WholeInput(), func(word string, _ headwater.Span, t *tally) WordCount {
		return WordCount{word, t.count}
	}).Print()
	return p
}

func main() { headwater.Main(pipeline()) }
