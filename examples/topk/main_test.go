package main

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/headwater/headwater/headwatertest"
)

func TestTheRankingIsThatOfAllRequests(t *testing.T) {
	f := headwatertest.New(t, pipeline())
	random, start := rand.New(rand.NewPCG(1, 2)), time.Date(2026, 3, 1, 9, 0, 0, 0, time.UTC)
	var all []Request
	for _, site := range []string{"lima", "oslo", "pune"} {
		requests := make([]Request, 30_000) // Five minutes.
		for i := range requests {
			requests[i] = Request{start.Add(time.Duration(i) * 10 * time.Millisecond), fmt.Sprint("/", random.Uint64()), random.IntN(5000)}
		}
		headwatertest.Feed(f, site, "requests", requests)
		all = append(all, requests...)
	}
	slices.SortFunc(all, slower)

	rankings := headwatertest.Rows[Ranking](f, headwatertest.Hub, headwatertest.Printed)
	if len(rankings) != 6 {
		t.Fatalf("got %d windows, want 6", len(rankings))
	}
	for _, got := range rankings {
		want := slices.DeleteFunc(slices.Clone(all), func(r Request) bool { return r.Time.Before(got.Start) || !r.Time.Before(got.End) })[:k]
		if !slices.Equal(got.Slowest, want) {
			t.Errorf("from %s: got %v, want %v", got.Start, got.Slowest, want)
		}
	}
	if bytes := f.WANBytes(); bytes > 20_000 {
		t.Errorf("%d bytes have crossed the WAN, which is more than the accumulators", bytes)
	}
}
