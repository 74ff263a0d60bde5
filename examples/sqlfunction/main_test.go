package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/headwater/headwater/headwatertest"
)

func TestShipsNearThePortAreCounted(t *testing.T) {
	type position struct {
		Time     time.Time `headwater:"ts"`
		Ship     string
		Lat, Lon float64
	}
	type count struct {
		Ships     int
		NearestKM float64
	}
	noon := time.Date(2026, 3, 1, 12, 0, 0, 0, time.UTC)
	f := headwatertest.New(t, pipeline())
	headwatertest.Feed(f, "tern", "positions", []position{{noon, "tern", 52.45, 4.14}, {noon, "tern", 152, 4.14}})
	headwatertest.Feed(f, "skua", "positions", []position{{noon, "skua", 52.05, 4.14}})
	headwatertest.Feed(f, "auk", "positions", []position{{noon, "auk", 58, 2}})

	// A tenth of a degree of latitude is 11 km.
	if got := headwatertest.Rows[count](f, headwatertest.Hub, headwatertest.Printed); !slices.Equal(got, []count{{2, 11}}) {
		t.Errorf("got %v", got)
	}
	if bad := f.Discarded(); len(bad) != 1 || bad[0].Site != "tern" || !strings.Contains(bad[0].Reason, "not both on Earth") {
		t.Errorf("the discarded rows are %v", bad)
	}
}
