package budget

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/topology"
	"github.com/headwater/headwater/internal/twin"
)

// clock is a bubble's, which starts at a midnight, but in a year that counts as set.
func clock() time.Time { return time.Now().AddDate(30, 0, 0) }

func open(t *testing.T, c Config) *Meter {
	if c.Clock == nil {
		c.Clock = clock
	}
	m := Open(c)
	t.Cleanup(m.Close)
	return m
}

func daily(bytes int64) topology.Allowance { return topology.Allowance{DailyBudget: bytes} }

// flood sends as fast as it may until the test ends, and counts what it has sent.
func flood(t *testing.T, m *Meter, p topology.Priority) *atomic.Int64 {
	var sending sync.WaitGroup
	t.Cleanup(sending.Wait)
	sent := new(atomic.Int64)
	sending.Go(func() {
		for send(t.Context(), m, m.PieceBytes(), p) == nil {
			sent.Add(int64(m.PieceBytes()))
			time.Sleep(time.Millisecond)
		}
	})
	return sent
}

func send(ctx context.Context, m *Meter, bytes int, p topology.Priority) error {
	done, err := m.Await(ctx, bytes, p)
	if err == nil {
		m.count(int64(bytes))
		done()
	}
	return ctx.Err()
}

func TestControlCountsAgainstTheCap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := open(t, Config{Allowance: topology.Allowance{RateCap: 800e3}})
		bulk := flood(t, m, topology.High)
		for range 100 {
			m.count(20e3)
			time.Sleep(time.Second)
		}
		require.InEpsilon(t, 100*80e3, bulk.Load(), 0.01)

		before, command := bulk.Load(), flood(t, m, topology.Control)
		time.Sleep(100 * time.Second)
		require.InEpsilon(t, 100*100e3, command.Load(), 0.01)
		require.LessOrEqual(t, bulk.Load()-before, int64(m.PieceBytes()))
	})
}

func TestADayOfBacklogAndHeartbeatsStaysInTheBudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, beat = 10e6, 2e3
		m := open(t, Config{Allowance: daily(limit), IdleBytes: 1440 * beat})
		var woken atomic.Int64
		m.Watch(func() { woken.Add(1) })
		bulk := flood(t, m, topology.Normal)
		for range 1439 {
			m.count(beat)
			time.Sleep(time.Minute)
		}
		require.Equal(t, "the daily budget of 10 MB is spent down to its reserve until 00:00 UTC", m.Why(topology.Normal))
		require.True(t, m.Usage().Exhausted)
		require.InDelta(t, 0.975*limit, m.Usage().Spent, 0.006*limit)

		yesterday, before := bulk.Load(), woken.Load()
		time.Sleep(2 * time.Minute)
		require.InEpsilon(t, 2*yesterday, bulk.Load(), 0.02)
		require.Greater(t, woken.Load(), before)
	})
}

func TestLowerPrioritiesLeaveTheRestOfTheDayItsShare(t *testing.T) {
	for p, leaves := range map[topology.Priority]float64{topology.Low: lowLeaves, topology.Normal: normalLeaves} {
		synctest.Test(t, func(t *testing.T) {
			const usable = 98e6
			m := open(t, Config{Allowance: daily(100e6)})
			m.SetTop(topology.High)
			lower := flood(t, m, p)
			time.Sleep(time.Minute)
			require.InDelta(t, (1-leaves)*usable, lower.Load(), 1.1e6)
			require.Contains(t, m.Why(p), "priority "+p.String()+" has used its part of the daily budget of 100 MB until 00:")
			require.False(t, m.Usage().Exhausted)
			time.Sleep(3 * time.Hour)
			require.InDelta(t, (1-leaves*21/24)*usable, lower.Load(), 1.1e6)
			high := flood(t, m, topology.High)
			time.Sleep(time.Minute)
			require.InDelta(t, leaves*21/24*usable, high.Load(), 2e6)
		})
	}
}

func TestATransferThatDoesNotFitIsNotBegun(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := open(t, Config{Allowance: daily(1e6), Clock: func() time.Time { return clock().Add(23 * time.Hour) }})
		m.count(800e3)
		began := time.Now()
		require.NoError(t, m.Expect(t.Context(), 100e3, topology.Normal))
		require.Zero(t, time.Since(began))
		require.NoError(t, m.Expect(t.Context(), 300e3, topology.Normal))
		require.InDelta(t, time.Hour, time.Since(began), float64(2*time.Second))
	})
}

func TestACrashForgetsNothingAndCostsLittle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var warnings []string
		dir := t.TempDir()
		c := Config{Allowance: daily(1e6), Path: filepath.Join(dir, "live"), Warn: func(text string) { warnings = append(warnings, text) }}
		m, after := open(t, c), c
		after.Path, after.Clock = filepath.Join(dir, "copy"), clock
		for range 4 {
			require.NoError(t, send(t.Context(), m, 7000, topology.Normal))
			data, err := os.ReadFile(c.Path)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(after.Path, data, 0o600))
			next := Open(after)
			require.InDelta(t, m.Usage().Spent+6000, next.Usage().Spent, 6000)
			next.Close()
		}
		c.Clock = func() time.Time { return clock().Add(6 * time.Hour) }
		m.Close()
		m = open(t, c)
		require.EqualValues(t, 28000, m.Usage().Spent)
		require.Empty(t, warnings)

		m.Close()
		for _, path := range twin.Paths(c.Path) {
			require.NoError(t, os.WriteFile(path, []byte("torn"), 0o600))
		}
		require.InDelta(t, 250e3, open(t, c).Usage().Spent, 10)
		require.Len(t, warnings, 1)
	})
}

// join has meters hear each other, a moment later.
func join(meters map[string]*Meter) {
	for name, m := range meters {
		m.Share(name, func(word []byte) {
			for _, other := range meters {
				go other.Hear(word)
			}
		})
	}
}

func TestNodesShareACap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := Config{Allowance: topology.Allowance{RateCap: 800e3}}
		a, b := open(t, c), open(t, c)
		join(map[string]*Meter{"a": a, "b": b, "c": open(t, c)})
		first := flood(t, a, topology.Normal)
		time.Sleep(100 * time.Second)
		require.InEpsilon(t, 10e6, first.Load(), 0.02)
		second := flood(t, b, topology.Normal)
		time.Sleep(100 * time.Second)
		require.InEpsilon(t, 15e6, first.Load(), 0.03)
		require.InEpsilon(t, 5e6, second.Load(), 0.05)
	})
}

func TestNodesShareABudget(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := Config{Allowance: daily(10e6)}
		a, b := open(t, c), open(t, c)
		join(map[string]*Meter{"a": a, "b": b})
		first, second := flood(t, a, topology.Normal), flood(t, b, topology.Normal)
		time.Sleep(time.Minute)
		require.InDelta(t, 9.7e6, first.Load()+second.Load(), 0.3e6)

		b.Share("b", nil) // It has died.
		time.Sleep(time.Minute)
		late := open(t, c)
		join(map[string]*Meter{"a": a, "late": late})
		time.Sleep(2 * time.Second)
		require.True(t, late.Usage().Exhausted)
	})
}

func FuzzHear(f *testing.F) {
	f.Add([]byte(`{"version":1,"node":"b","left":5,"spent":{"b":7},"rate":1}`))
	m := Open(Config{Allowance: topology.Allowance{RateCap: 1e6, DailyBudget: 1e6}})
	defer m.Close()
	m.Share("a", func([]byte) {})
	f.Fuzz(func(t *testing.T, word []byte) {
		m.Hear(word)
		done, _ := m.Take(0, topology.Control)
		if done != nil {
			done()
		}
		require.Positive(t, m.Usage().Left)
	})
}
