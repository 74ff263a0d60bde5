package rowtype

import (
	"slices"
	"strings"
)

// ColumnName returns the name of the column of a field that has no tag.
func ColumnName(field string) string { return snakeCase(field) }

// Find returns the index of a name, or -1. Failing an exact match it takes the only one that differs
// just in letter case and underscores, so that DeviceID finds device_id.
func Find(names []string, name string) int {
	if i := slices.Index(names, name); i >= 0 {
		return i
	}
	alike := func(other string) bool {
		return strings.EqualFold(strings.ReplaceAll(other, "_", ""), strings.ReplaceAll(name, "_", ""))
	}
	if i := slices.IndexFunc(names, alike); i >= 0 && !slices.ContainsFunc(names[i+1:], alike) {
		return i
	}
	return -1
}

// Match pairs columns and fields: it returns what [Find] finds in have for each of want. Where each
// side has only one, their names do not matter.
func Match(have, want []string) []int {
	found := make([]int, len(want))
	if len(have) != 1 || len(want) != 1 {
		for i, name := range want {
			found[i] = Find(have, name)
		}
	}
	return found
}
