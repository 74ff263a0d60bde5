package route

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/progress"
)

const ownPoints = "each key has a point of its own"

func TestCostsComeNearTheMinimum(t *testing.T) {
	steadyAndNew := func(site, pane int) []uint64 {
		return append(keyRange(0, 2000), churning(mixed(0, 4000))(site, pane)...)
	}
	for name, test := range map[string]struct {
		strategy graph.Strategy
		sites    int
		price    float64
		workload workload
		within   float64
		why      string
	}{
		"the paper's":           {graph.Automatic, 6, 18, papers(1000), 1.03, "merged at s00"},
		"the paper's, forced":   {graph.Coordinated, 6, 18, papers(1000), 1.03, "hashed over 6 points"},
		"the paper's, churning": {graph.Automatic, 6, 18, churning(papers(1000)), 1.03, "merged at s00"},
		"all shared":            {graph.Automatic, 12, 18, mixed(1000, 0), 1.01, "merged at s00"},
		"none shared":           {graph.Automatic, 6, 18, mixed(0, 1000), 1.005, "no keys are shared"},
		"none shared, forced":   {graph.Coordinated, 6, 18, mixed(0, 1000), 1.005, "no keys are shared"},
		"few shared":            {graph.Automatic, 4, 3, mixed(1500, 3000), 1.01, ownPoints},
		"few shared, churning":  {graph.Automatic, 4, 18, churning(mixed(300, 600)), 1.05, "merged at s00"},
		"the private churn":     {graph.Automatic, 3, 3, steadyAndNew, 1.01, ownPoints},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCircle(t, test.strategy, members(test.sites, test.price)).run(test.workload, 20).run(test.workload, 8)
			require.Equal(t, test.why, c.why())
			require.Less(t, c.cost/c.minimum, test.within)
			require.Less(t, c.control/c.cost, 0.005)
			if test.why != ownPoints {
				require.Zero(t, c.changes)
			}
		})
	}
}

func TestTheFirstPaneIsAlreadyMerged(t *testing.T) {
	c := newCircle(t, graph.Automatic, members(6, 18)).run(papers(10_000), 1)
	require.Less(t, c.cost/c.minimum, 1.03)
	require.Len(t, c.points(), 2, "one point's burst would be slower than the sites' own")
}

func TestForcedStrategies(t *testing.T) {
	c := newCircle(t, graph.AllToOne, members(4, 0)).run(mixed(0, 100), 3)
	require.Equal(t, []string{"s00"}, c.points())

	c = newCircle(t, graph.Coordinated, members(4, 0.5)).run(mixed(3, 0), 3)
	require.Len(t, c.points(), 4)

	c = newCircle(t, graph.Oblivious, members(4, 18)).run(mixed(100, 0), 3)
	require.Empty(t, c.points())
	require.Zero(t, c.letters)
	require.False(t, c.routers[0].Wants())
}

func TestThinUplinksShareTheKeysByCapacity(t *testing.T) {
	sites := members(4, 18)
	for i := range sites {
		sites[i].Uplink.BitsPerSecond = 16_000
	}
	sites[1].Uplink.BitsPerSecond, sites[3].Listens = 32_000, false
	c := newCircle(t, graph.Automatic, sites).run(mixed(2000, 0), 1)
	require.Equal(t, []string{"s00", "s01", "s02"}, c.points())
	var loads [3]float64
	for _, point := range c.routers[3].Table().Route(nil, keyRange(0, 10_000)) {
		loads[point]++
	}
	require.InEpsilonSlice(t, []float64{2500, 5000, 2500}, loads[:], 0.08)
}

func TestAnUplinkThatProvesThinBringsMorePoints(t *testing.T) {
	c := newCircle(t, graph.Automatic, members(4, 18)).run(mixed(1000, 0), 4)
	require.Len(t, c.points(), 1)
	for _, r := range c.routers {
		r.SetUplink(c.now, false, 2000)
	}
	require.Len(t, c.run(mixed(1000, 0), 20).points(), 4)
}

func TestThePointHasTheCheapestUplink(t *testing.T) {
	sites := members(4, 18)
	sites[2].Uplink.CostPerGB = 9
	require.Equal(t, []string{"s02"}, newCircle(t, graph.Automatic, sites).run(mixed(100, 0), 1).points())
}

func TestPartialsThatGrowAreMergedOnlyIfManyShareThem(t *testing.T) {
	for sites, points := range map[int]int{2: 0, 6: 1} {
		c := newCircle(t, graph.Automatic, members(sites, 18))
		for _, r := range c.routers {
			r.SetGrowth(2.5)
		}
		require.Len(t, c.run(mixed(100, 0), 1).points(), points)
	}
}

func TestMergingEndsWhileSetsProveToHaveNothingInCommon(t *testing.T) {
	c := newCircle(t, graph.Automatic, members(4, 3)).run(mixed(20_000, 0), 2)
	require.NotEmpty(t, c.points())
	c.routers[0].SetGrown(4)
	require.Empty(t, c.run(mixed(20_000, 0), 20).points())
	c.routers[0].sampler.grownAge = trustSamples
	require.NotEmpty(t, c.run(mixed(20_000, 0), 20).points(), "it finds out again")
}

func TestStreamsThatShareFramesDoNotEachSaveThem(t *testing.T) {
	for streams, points := range map[int]int{1: 1, 16: 0} {
		c := newCircle(t, graph.Automatic, members(3, 18))
		for _, r := range c.routers {
			r.SetUse(false, streams)
		}
		require.Len(t, c.run(mixed(1, 0), 1).points(), points)
	}
}

func TestNoSiteSpendsItsBudgetOnTheKeysOfOthers(t *testing.T) {
	for budgeted, points := range map[set][]string{0b0111: {"s03"}, 0b1111: {"s00", "s01", "s02"}} {
		c := newCircle(t, graph.Automatic, members(4, 18))
		for site, r := range c.routers {
			r.SetUse(budgeted.has(site), 1)
		}
		require.Equal(t, points, c.run(mixed(40, 40), 20).points())
	}
}

func TestSlowLocalLinksAreNotUsed(t *testing.T) {
	sites := members(3, 18)
	for i := range sites {
		sites[i].Local.BitsPerSecond = 8000
	}
	c := newCircle(t, graph.Automatic, sites).run(mixed(1000, 0), 1)
	require.Empty(t, c.points())
	require.Equal(t, slow.String(), c.why())
}

func TestAHopIsNotTakenWhereItWouldShowBesideThePanes(t *testing.T) {
	for hop, merges := range map[time.Duration]bool{50 * time.Millisecond: true, 150 * time.Millisecond: false} {
		sites := members(3, 18)
		for i := range sites {
			sites[i].Local.Latency = hop
		}
		c := newCircle(t, graph.Automatic, sites).run(mixed(1000, 0), 3)
		require.Equal(t, merges, len(c.points()) > 0, hop)
		require.Equal(t, merges, c.why() != slow.String(), hop)
	}
}

func TestASiteWithKeysOfItsOwnStaysOut(t *testing.T) {
	c := newCircle(t, graph.Automatic, members(4, 18)).run(func(site, _ int) []uint64 { return keyRange(min(site, 1)<<20, 1000) }, 10)
	require.Empty(t, c.routers[0].Table().Points)
	require.Equal(t, []string{"s02", "s03"}, c.routers[1].Table().Senders)
	require.Less(t, c.cost/c.minimum, 1.01)
}

func TestRoutesFollowTheWorkload(t *testing.T) {
	c := newCircle(t, graph.Automatic, members(4, 18))
	require.Empty(t, c.run(mixed(0, 1000), 10).points())
	require.NotEmpty(t, c.run(mixed(1000, 0), 10).points())
	require.Empty(t, c.run(mixed(0, 1000), 20).points())

	c.letters = 0
	c.settle(time.Hour)
	require.Zero(t, c.letters, "an idle circle is silent")
}

func TestKeysStayUntilTheyAreListedIfHashingWouldCostMore(t *testing.T) {
	c := newCircle(t, graph.Automatic, members(4, 3))
	for range 20 {
		require.Less(t, c.run(mixed(1000, 3000), 1).cost, 1.06*c.oblivious, c.why())
	}
	require.Equal(t, ownPoints, c.why())
}

func TestListedKeysFollowTheirSites(t *testing.T) {
	pairs := func(shift int) workload { // Each site shares its keys with one other.
		return func(site, _ int) []uint64 { return keyRange((site+shift)%4/2<<20, 2000) }
	}
	c := newCircle(t, graph.Coordinated, members(4, 3)).run(pairs(0), 24)
	require.Less(t, c.run(pairs(0), 8).cost/c.minimum, 1.01)
	c.run(pairs(1), 64)
	require.Less(t, c.run(pairs(1), 8).cost/c.minimum, 1.02)

	c.routers[0] = nil
	c.run(pairs(1), 16)
	c.start(0)
	c.run(pairs(1), 32)
	require.Less(t, c.run(pairs(1), 8).cost/c.minimum, 1.02)
	require.Equal(t, ownPoints, c.why())
}

func TestNoFlappingWhereItBarelyPays(t *testing.T) {
	for _, shared := range []int{40, 80, 120} {
		c := newCircle(t, graph.Automatic, members(3, 18)).run(churning(mixed(shared, 600)), 1)
		require.LessOrEqual(t, c.run(churning(mixed(shared, 600)), 100).changes, 2*3, "with %d shared", shared)
	}
}

func TestSitesFarApartCompareTheSamePanes(t *testing.T) {
	c, w := newCircle(t, graph.Automatic, members(3, 18)), churning(mixed(1000, 0))
	next := make([]int, 3)
	for range 30 {
		for site := range next {
			for range 1 + 2*site {
				c.close(site, next[site], w(site, next[site]))
				next[site]++
			}
		}
		c.settle(20 * time.Millisecond)
		require.NotEmpty(t, c.points())
	}
}

func TestAWholeFileOfSmallPanesClosesAtOnce(t *testing.T) {
	c := newCircle(t, graph.Automatic, members(4, 18))
	for _, r := range c.routers {
		for pane := range 2000 {
			r.Observe([]progress.Time{progress.Time(pane-1000)*1e6 + 250_000}, []uint64{0}, nil)
		}
		r.Closed(c.now, progress.End, 2000, 2000*updateSize)
	}
	c.settle(0)
	require.Equal(t, []string{"s00"}, c.points())
	require.Equal(t, 6, c.letters)
}

func TestTheFirstVerdictDoesNotWaitLongForAQuietSite(t *testing.T) {
	c := newCircle(t, graph.Automatic, members(3, 18))
	c.close(1, 0, keyRange(0, 100))
	c.settle(0)
	require.Nil(t, c.routers[1].Table())
	require.Equal(t, c.now.Add(firstWait), c.routers[0].Tick(c.now))
	c.settle(firstWait)
	require.Equal(t, []string{"s00"}, c.points())

	c.close(0, 0, keyRange(100, 100))
	c.close(2, 0, keyRange(200, 100))
	c.settle(0)
	require.Empty(t, c.points(), "they were not alike after all")
}

func TestASilentCoordinatorIsPassedOver(t *testing.T) {
	c := newCircle(t, graph.Automatic, members(3, 18))
	c.close(1, 0, keyRange(0, 100))
	c.close(2, 0, keyRange(0, 100))
	c.queue, c.routers[0] = nil, nil
	c.settle(patience + time.Second)
	require.Equal(t, []string{"s01"}, c.points())
}

func TestAPointWhoseUplinkIsDownIsReplaced(t *testing.T) {
	c := newCircle(t, graph.Automatic, members(3, 18)).run(mixed(100, 0), 2)
	for site, next := range []string{"s01", "s02"} {
		c.routers[site].SetUplink(c.now, true, 0)
		c.settle(0)
		require.Equal(t, []string{next}, c.points())
	}
	c.routers[2].SetUplink(c.now, true, 0)
	c.settle(0)
	require.Empty(t, c.points())
	c.routers[1].SetUplink(c.now, false, 0)
	c.settle(0)
	require.Equal(t, []string{"s01"}, c.points())
}

func TestOnlyALostPointsKeysMove(t *testing.T) {
	c := newCircle(t, graph.Coordinated, members(4, 18)).run(mixed(100, 0), 1)
	keys, r := keyRange(0, 1000), c.routers[1]
	before := r.Table()
	r.Lost(c.now, "s02")
	was, is := before.Route(nil, keys), r.Table().Route(nil, keys)
	for i := range keys {
		if from, to := before.Points[was[i]], r.Table().Points[is[i]]; from != "s02" {
			require.Equal(t, from, to)
		}
	}
	require.NotContains(t, r.Table().Points, "s02")
}

func TestTheRosterChanges(t *testing.T) {
	all := members(4, 18)
	c := newCircle(t, graph.Automatic, all).run(mixed(100, 0), 2)
	c.routers[0] = nil
	for _, r := range slices.Backward(c.routers[1:]) {
		r.SetMembers(c.now, all[1:])
		require.NotContains(t, r.Table().Points, "s00")
		c.settle(100 * time.Millisecond)
	}
	require.Equal(t, []string{"s01"}, c.run(mixed(100, 0), 3).points())

	c.routers[1].SetMembers(c.now, nil)
	require.Empty(t, c.routers[1].Table().Points)
}

func TestCirclesHealAfterAnyFaults(t *testing.T) {
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		sites := members(2+random.IntN(4), 18)
		sites[len(sites)-1].Listens = seed%3 > 0
		c, w := newCircle(t, []graph.Strategy{graph.Automatic, graph.AllToOne, graph.Coordinated}[seed/3%3], sites), mixed(20, 2)
		for range 25 {
			site, island := random.IntN(len(sites)), set(random.Uint32())
			switch r := c.routers[site]; random.IntN(5) {
			case 0:
				c.routers[site] = nil
			case 1:
				c.start(site)
			case 2:
				c.cut = func(from, to int) bool { return island.has(from) != island.has(to) }
			case 3:
				if r != nil {
					r.SetUplink(c.now, random.IntN(2) == 0, 0)
				}
			case 4:
				if r != nil {
					r.Lost(c.now, sites[random.IntN(len(sites))].Site)
				}
			}
			c.run(w, random.IntN(3))
		}
		c.cut = func(int, int) bool { return false }
		for site, r := range c.routers {
			if r == nil {
				c.start(site)
			}
			c.routers[site].SetUplink(c.now, false, 0)
		}
		c.run(w, 80)
		require.NotEmpty(t, c.points(), "seed %d", seed)
	}
}

func TestHugePanesAreSeldomHashed(t *testing.T) {
	c, keys, wanted := newCircle(t, graph.Automatic, members(2, 18)), [][]uint64{keyRange(0, 100_000), keyRange(1<<20, 100_000)}, 0
	for pane := range 32 {
		if c.routers[0].Wants() {
			wanted++
		}
		c.close(0, pane, keys[0])
		c.close(1, pane, keys[1])
		c.settle(time.Second)
	}
	require.LessOrEqual(t, wanted, 10)
	require.Equal(t, int64(32), c.routers[0].sampler.last.start)
}

func BenchmarkObserve(b *testing.B) {
	const keys = 1 << 20
	hashes, panes := keyRange(0, keys), make([]progress.Time, keys)
	b.ReportAllocs()
	for b.Loop() {
		New(Config{Pane: time.Second}).Observe(panes, hashes, nil)
	}
}
