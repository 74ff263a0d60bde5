package headwater_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater"
	"github.com/headwater/headwater/headwatertest"
)

func TestRowsOfAQueryTieByTheSiteThatReadThem(t *testing.T) {
	for _, relayed := range []bool{false, true} {
		for _, slow := range []string{"a", "b"} {
			p := headwater.New()
			s, same := events(p), func(e event) event { return e }
			if relayed {
				s = headwater.Map(s, same, p.RegionalTask("near"))
			}
			core := p.GlobalTask("core")
			s = headwater.Map(s, same, core)
			s.View("v")
			s.To("seen")
			headwater.Process(byKey(headwater.Query[event](p, "SELECT * FROM v")), func(c headwater.Context[string, int, int], e event) error {
				c.Emit(e.Value)
				return nil
			}, nil).To("out")
			f := headwatertest.New(t, p)
			headwatertest.Feed(f, "a", "events", []event{{second(0), "k", 1}})
			headwatertest.Feed(f, "b", "events", []event{{second(0), "k", 2}})
			if relayed { // The regions, and the sites where they run, sort the other way.
				headwatertest.Feed(f, "0", "events", []event{})
				f.Region("west", "a")
				f.Region("east", "0", "b")
			}
			f.Cut(slow)
			headwatertest.Await[event](f, hub, "seen", 1)
			require.Equal(t, []int{1, 2}, headwatertest.Rows[int](f, hub, "out"), "%s is slow", slow)
		}
	}
}

type oddCount struct{ N int }

func (c *oddCount) Merge(other *oddCount) { c.N += other.N }

func (c *oddCount) Add(v int) {
	if c.N++; v%2 == 0 {
		panic("even")
	}
}

type anyCount struct{ N int }

func (c *anyCount) Add(int)               { c.N++ }
func (c *anyCount) Merge(other *anyCount) { c.N += other.N }

func TestOnlyEarlierRegisteredAggregatesKeepARejectedRow(t *testing.T) {
	type counts struct{ Plain, Early, Odd, Later int }
	p := headwater.New()
	headwater.RegisterAggregate[int](p, "early", func(c *anyCount) int { return c.N })
	headwater.RegisterAggregate[int](p, "odd", func(c *oddCount) int { return c.N })
	headwater.RegisterAggregate[int](p, "later", func(c *anyCount) int { return c.N })
	events(p).View("e")
	headwater.Query[counts](p, "SELECT COUNT(*) AS plain, early(value) AS early, odd(value) AS odd, later(value) AS later "+
		"FROM TUMBLE(e, `time`, INTERVAL '1' MINUTE) GROUP BY window_start, window_end").To("out")
	f := headwatertest.New(t, p)
	headwatertest.Feed(f, "a", "events", []event{{second(0), "k", 1}, {second(0), "k", 2}})
	require.Equal(t, []counts{{1, 2, 1, 1}}, headwatertest.Rows[counts](f, hub, "out"))
	require.Len(t, f.Discarded(), 1)
}
