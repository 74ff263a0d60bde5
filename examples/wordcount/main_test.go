package main

import (
	"maps"
	"testing"

	"github.com/headwater/headwater/headwatertest"
)

func TestWordsOfAllSitesAreCountedTogether(t *testing.T) {
	f := headwatertest.New(t, pipeline())
	headwatertest.Feed(f, "north", "lines", []Line{{"The river, the sea."}})
	headwatertest.Feed(f, "south", "lines", []Line{{"a river"}, {""}})

	got := map[string]int{}
	for _, row := range headwatertest.Rows[WordCount](f, headwatertest.Hub, headwatertest.Printed) {
		got[row.Word] += row.Count
	}
	if want := map[string]int{"the": 2, "river": 2, "sea": 1, "a": 1}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
