package relay

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/operator"
)

// liveSite is a site of a world whose partials come from an aggregate, as time passes. No other site runs.
type liveSite struct {
	*site
	partial *operator.Aggregate
}

func newLiveSite(w *world) *liveSite {
	s, op := &liveSite{site: w.sites[1]}, counting.Op.(*graph.Aggregate)
	s.start()
	context := operator.Context{Node: counting, Discards: operator.Ignore{}, Budget: &operator.Budget{Limit: 1 << 30}, Next: s}
	s.partial = operator.NewAggregate(context, op, operator.Role{MakesPartials: true})
	s.stream.Pace(s.partial, op.Windows, 0)
	return s
}

func (s *liveSite) Rows(b *batch.Batch) error { return s.stream.Rows(b, s.partial.Arrivals()) }
func (s *liveSite) Advance(to int64) error    { return s.stream.Advance(to) }

// feed gives it ten new keys each 10 ms.
func (s *liveSite) feed(length time.Duration, gauge link.Gauge) (status Status) {
	for at := time.Duration(0); at <= length; at += 10 * time.Millisecond {
		b := batch.New(counting.Inputs[0].Schema)
		for range 10 {
			b.AppendRow(batch.Value{Int: at.Microseconds()}, batch.Value{Int: s.rand.Int64()})
		}
		require.NoError(s.t, s.partial.Rows(b))
		require.NoError(s.t, s.partial.Advance(at.Microseconds()))
		_, err := s.station.Tick(epoch.Add(at), gauge)
		require.NoError(s.t, err)
	}
	s.station.Report(&status)
	return status
}

func TestALiveWindowDoesNotWaitForTheFirstDecision(t *testing.T) {
	s := newLiveSite(newWorld(t, 1, 2, 1, 1, graph.Automatic))
	s.feed(time.Second, link.Gauge{})
	require.Equal(t, time.Second.Microseconds(), s.sent)
}

func TestRepeatsSpendADailyBudgetOnlyIfStalenessIsSet(t *testing.T) {
	for _, test := range []struct{ budgeted, set, early bool }{{false, false, true}, {true, false, false}, {true, true, true}} {
		w := newWorld(t, 1, 2, 1, 1, graph.Automatic)
		w.settings.StalenessSet = test.set
		status := newLiveSite(w).feed(3*time.Second, link.Gauge{BytesPerSecond: 6000, Budgeted: test.budgeted})
		require.Equal(t, test.early, status.Early > 0, "%+v", test)
	}
}
