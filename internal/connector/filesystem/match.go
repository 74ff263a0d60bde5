package filesystem

import (
	"path/filepath"
	"slices"
	"strings"
)

// Matches implements connector.Pattern, by the rules with which a lister walks the disk.
func (s *source) Matches(path string) bool {
	if s.path == standardStream {
		return false
	}
	root, pattern := splitPattern(filepath.Clean(s.path))
	root, rootErr := filepath.Abs(s.resolve(root))
	path, pathErr := filepath.Abs(path)
	below, err := filepath.Rel(root, path)
	if rootErr != nil || pathErr != nil || err != nil || !filepath.IsLocal(below) {
		return false
	}
	return matchNames(pattern, strings.Split(below, string(filepath.Separator)))
}

// matchNames reports whether a file is listed, given its names below the pattern's root.
func matchNames(pattern, names []string) bool {
	switch {
	case len(pattern) == 0:
		return !slices.ContainsFunc(names, isHidden)
	case pattern[0] == "**":
		return matchNames(pattern[1:], names) || len(names) > 1 && !isHidden(names[0]) && matchNames(pattern, names[1:])
	case len(names) == 0 || isHidden(names[0]) && !isHidden(pattern[0]):
		return false
	}
	matches, _ := filepath.Match(pattern[0], names[0]) // Open has refused a bad pattern.
	return matches && matchNames(pattern[1:], names[1:])
}
