package main

import (
	"slices"
	"testing"
	"time"

	"github.com/headwater/headwater/headwatertest"
)

func minute(m int) time.Time { return time.Date(2026, 3, 1, 9, m, 0, 0, time.UTC) }

func TestAlarmsNeedNoLinkAndStatisticsLoseNothing(t *testing.T) {
	f := headwatertest.New(t, pipeline())
	headwatertest.Feed(f, "lyon", "readings", []Reading{
		{minute(0), "a", "store", 4}, {minute(0), "b", "store", 4}, {minute(1), "a", "store", 13},
		{minute(3), "a", "store", 5}, {minute(5), "a", "store", 5},
	})
	headwatertest.Feed(f, "pune", "readings", []Reading{{minute(2), "a", "store", 14}, {minute(6), "a", "store", 15}})
	f.Cut("lyon")

	alarms := headwatertest.Await[Alarm](f, "lyon", "alarms", 2)
	if want := []Alarm{{minute(1), "lyon", "a", "jump"}, {minute(3), "lyon", "b", "silence"}}; !slices.Equal(alarms, want) {
		t.Errorf("got %v, want %v", alarms, want)
	}
	if early := headwatertest.Await[Stats](f, headwatertest.Hub, headwatertest.Printed, 0); len(early) > 0 {
		t.Errorf("the hub has not waited for lyon: %v", early)
	}

	f.Heal("lyon")
	got := headwatertest.Await[Stats](f, headwatertest.Hub, headwatertest.Printed, 1)
	if want := []Stats{{minute(0), "store", 5, 8, 14}}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
