package diag

import (
	"fmt"
	"strings"
)

// maxNameRunes bounds the names that are compared, as the comparison is quadratic.
const maxNameRunes = 128

// Nearest returns the candidate that name is most likely a misspelling of, if any is close.
func Nearest(name string, candidates []string) (string, bool) {
	typed := []rune(strings.ToLower(name))
	if len(typed) > maxNameRunes {
		return "", false
	}
	best, bestDistance, found := "", max(len(typed)+1, 3)/3+1, false
	for _, candidate := range candidates {
		known := []rune(strings.ToLower(candidate))
		if len(known) > maxNameRunes {
			continue
		}
		d := distance(typed, known)
		if len(typed) >= 3 && len(known) >= 3 &&
			(strings.Contains(string(known), string(typed)) || strings.HasPrefix(string(typed), string(known))) {
			d = min(d, max(len(typed)+1, 3)/3)
		}
		if d < bestDistance && d < len(typed) {
			best, bestDistance, found = candidate, d, true
		}
	}
	return best, found
}

// Suggest returns a hint for an unknown name: the nearest candidate, or else a list of them.
// what is their plural, as in "columns".
func Suggest(name, what string, candidates []string) string {
	if near, ok := Nearest(name, candidates); ok {
		return fmt.Sprintf("did you mean %q?", near)
	}
	const most = 20
	switch {
	case len(candidates) == 0:
		return "there are no " + what
	case len(candidates) > most:
		return fmt.Sprintf("the %s are %s and %d more", what, strings.Join(candidates[:most], ", "), len(candidates)-most)
	default:
		return fmt.Sprintf("the %s are %s", what, strings.Join(candidates, ", "))
	}
}

// distance counts insertions, deletions, substitutions and swaps of neighbours (Damerau, 1964).
func distance(a, b []rune) int {
	older, old, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := 1; i <= len(a); i++ {
		older, old, row = old, row, older
		row[0] = i
		for j := 1; j <= len(b); j++ {
			substitute := old[j-1]
			if a[i-1] != b[j-1] {
				substitute++
			}
			row[j] = min(old[j]+1, row[j-1]+1, substitute)
			if i > 1 && j > 1 && a[i-1] == b[j-2] && a[i-2] == b[j-1] {
				row[j] = min(row[j], older[j-2]+1)
			}
		}
	}
	return row[len(b)]
}
