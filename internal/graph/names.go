package graph

import (
	"strconv"

	"github.com/headwater/headwater/internal/batch"
)

// DistinctNames adds 0, 1 and so on to each name that repeats an earlier one, as Flink does.
// It changes schema and returns it.
func DistinctNames(schema batch.Schema) batch.Schema {
	taken := make(nameSet, len(schema))
	for i, f := range schema {
		schema[i].Name = taken.fresh(f.Name)
	}
	return schema
}

// nameSet has, for each name that is taken, the next suffix to try.
type nameSet map[string]int

func namesOf(schema batch.Schema) nameSet {
	names := nameSet{}
	for _, f := range schema {
		names[f.Name] = 0
	}
	return names
}

// fresh takes name, with a number after it if need be.
func (s nameSet) fresh(name string) string {
	for free := name; ; s[name]++ {
		if _, taken := s[free]; !taken {
			s[free] = 0
			return free
		}
		free = name + strconv.Itoa(s[name])
	}
}
