package route

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/topology"
)

const updateSize = 8

// workload returns the keys that a site has in a pane.
type workload func(site, pane int) []uint64

func hashOf(key int) uint64 { return rand.NewPCG(uint64(key), 7).Uint64() }

func keyRange(from, count int) []uint64 {
	hashes := make([]uint64, count)
	for i := range hashes {
		hashes[i] = hashOf(from + i)
	}
	return hashes
}

// mixed gives every site the same shared keys, and private ones of its own.
func mixed(shared, private int) workload {
	return func(site, _ int) []uint64 { return append(keyRange(0, shared), keyRange((site+1)<<20, private)...) }
}

// papers puts equal shares of the keys at 1, 2 and up to all of six sites.
func papers(keys int) workload {
	const sites = 6
	random, held := rand.New(rand.NewPCG(1, 2)), make([][]uint64, sites)
	for key := range keys {
		for _, site := range random.Perm(sites)[:key%sites+1] {
			held[site] = append(held[site], hashOf(key))
		}
	}
	return func(site, _ int) []uint64 { return held[site] }
}

// churning gives each pane keys that no other has.
func churning(w workload) workload {
	return func(site, pane int) []uint64 {
		hashes := slices.Clone(w(site, pane))
		for i, hash := range hashes {
			hashes[i] = rand.NewPCG(hash, uint64(pane)).Uint64()
		}
		return hashes
	}
}

type letter struct {
	from, to int
	data     []byte
}

// circle runs routers on a network that delivers at once, and prices what they decide.
type circle struct {
	t       testing.TB
	config  Config
	members []topology.Member
	routers []*Router // Nil for a site that is dead.
	now     time.Time
	queue   []letter
	cut     func(from, to int) bool // Such letters are lost, and their sender is told.
	pane    int

	cost, minimum, oblivious, control float64
	letters                           int
	tables                            []*Table
	changes                           int // Of tables.
}

func members(sites int, uplinkPrice float64) (all []topology.Member) {
	for i := range sites {
		all = append(all, topology.Member{
			Site: fmt.Sprintf("s%02d", i), Listens: true,
			Uplink: topology.Link{Latency: 30 * time.Millisecond, BitsPerSecond: 50e6, CostPerGB: uplinkPrice},
			Local:  topology.Link{Latency: 2 * time.Millisecond, BitsPerSecond: 100e6, CostPerGB: 1},
		})
	}
	return all
}

func newCircle(t testing.TB, strategy graph.Strategy, members []topology.Member) *circle {
	c := &circle{
		t: t, config: Config{Strategy: strategy, MaxStaleness: time.Second, Pane: time.Second}, members: members, now: time.Unix(1e9, 0),
		routers: make([]*Router, len(members)), tables: make([]*Table, len(members)), cut: func(int, int) bool { return false },
	}
	for site := range members {
		c.start(site)
	}
	return c
}

func (c *circle) index(site string) int {
	return slices.IndexFunc(c.members, func(m topology.Member) bool { return m.Site == site })
}

func (c *circle) start(site int) {
	config := c.config
	config.Self = c.members[site].Site
	config.Send = func(to string, data []byte) {
		require.NotEqual(c.t, config.Self, to)
		c.queue = append(c.queue, letter{site, c.index(to), data})
	}
	c.routers[site] = New(config)
	c.routers[site].SetMembers(c.now, c.members)
}

// settle lets time pass, and delivers letters until there are no more.
func (c *circle) settle(passing time.Duration) {
	c.now = c.now.Add(passing)
	for _, r := range c.routers {
		if r != nil {
			due := r.Tick(c.now)
			require.True(c.t, due.IsZero() || due.After(c.now))
		}
	}
	for i := 0; len(c.queue) > 0; i++ {
		require.Less(c.t, i, 10_000, "letters go round in circles")
		l := c.queue[0]
		c.queue, c.letters = c.queue[1:], c.letters+1
		c.control += float64(letterBytes + len(l.data))
		if c.routers[l.to] != nil && !c.cut(l.from, l.to) {
			require.NoError(c.t, c.routers[l.to].Receive(c.now, c.members[l.from].Site, l.data))
		} else if c.routers[l.from] != nil {
			c.routers[l.from].Lost(c.now, c.members[l.to].Site)
		}
	}
}

func (c *circle) close(site, pane int, hashes []uint64) {
	r, end := c.routers[site], progress.Time(pane+1)*1e6
	if r.Wants() {
		r.Observe(slices.Repeat([]progress.Time{end}, len(hashes)), hashes, nil)
	}
	r.Closed(c.now, end, len(hashes), updateSize*len(hashes))
}

// run closes panes at all sites in step, a second apart, and starts the accounts anew.
func (c *circle) run(w workload, panes int) *circle {
	c.cost, c.minimum, c.oblivious, c.control, c.letters, c.changes = 0, 0, 0, 0, 0, 0
	for range panes {
		keys := make([][]uint64, len(c.routers))
		for site, r := range c.routers {
			if r != nil {
				keys[site] = w(site, c.pane)
				c.close(site, c.pane, keys[site])
			}
		}
		c.settle(0)
		c.price(keys)
		c.settle(time.Second)
		c.pane++
	}
	c.cost += c.control
	return c
}

func (c *circle) price(keys [][]uint64) {
	holders, senders := map[uint64]set{}, map[uint64]set{}
	for site, r := range c.routers {
		if r == nil {
			continue
		}
		t := r.Table()
		if t != c.tables[site] {
			c.tables[site], c.changes = t, c.changes+1
		}
		points, routed := []int{site}, make([]uint8, len(keys[site]))
		if t != nil && len(t.Points) > 0 {
			points, routed = nil, t.Route(nil, keys[site])
			for _, name := range t.Points {
				point := c.index(name)
				if c.routers[point] == nil || c.cut(site, point) { // As the relay would.
					r.Lost(c.now, name)
					point = site
				}
				points = append(points, point)
			}
		}
		for i, hash := range keys[site] {
			point := points[routed[i]]
			if holders[hash], senders[hash] = holders[hash]|only(site), senders[hash]|only(point); point != site {
				c.cost += updateSize
			}
			c.oblivious += updateSize * c.members[site].Uplink.CostPerGB
		}
	}
	for hash, sites := range senders {
		for site := range sites.all() {
			c.cost += updateSize * c.members[site].Uplink.CostPerGB
		}
		c.minimum += updateSize * (c.members[0].Uplink.CostPerGB + float64(holders[hash].size()-1))
	}
}

// points checks that the living agree, and returns the points of the first.
func (c *circle) points() []string {
	var first *Table
	for site, r := range c.routers {
		if r == nil {
			continue
		}
		t := r.Table()
		require.NotNil(c.t, t)
		if first == nil {
			first = t
		}
		require.Equal(c.t, first.Points, t.Points, "at site %d: %s", site, t.Why)
		for _, point := range t.Points {
			if point != c.members[site].Site {
				require.Contains(c.t, c.routers[c.index(point)].Table().Senders, c.members[site].Site)
			}
		}
	}
	return first.Points
}

func (c *circle) why() string { return c.routers[0].Table().Why }
