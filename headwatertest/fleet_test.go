package headwatertest_test

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater"
	"github.com/headwater/headwater/headwatertest"
)

// witness stands for a user's test that is expected to fail.
type witness struct {
	testing.TB
	said     []string
	cleanups []func()
}

func (w *witness) Failed() bool     { return len(w.said) > 0 }
func (w *witness) Cleanup(f func()) { w.cleanups = append(w.cleanups, f) }

func (w *witness) Errorf(format string, args ...any) {
	w.said = append(w.said, fmt.Sprintf(format, args...))
}

func (w *witness) Fatal(args ...any) { w.Fatalf("%s", fmt.Sprint(args...)) }

func (w *witness) Fatalf(format string, args ...any) {
	w.Errorf(format, args...)
	runtime.Goexit()
}

type number struct{ N int }

func TestAMistakeFailsTheTestWithItsReason(t *testing.T) {
	type fleet = *headwatertest.Fleet
	feed := func(f fleet, n int) { headwatertest.Feed(f, "a", "numbers", []number{{n}}) }
	for want, use := range map[string]func(fleet){
		`no source "number"; did you mean`:  func(f fleet) { headwatertest.Feed(f, "a", "number", []number{}) },
		`must be BIGINT, but is STRING`:     func(f fleet) { headwatertest.Feed(f, "a", "numbers", []string{"1"}) },
		`nothing gives the column "n"`:      func(f fleet) { headwatertest.Feed(f, "a", "numbers", []struct{ A, B int }{}) },
		`no sink "inverse"`:                 func(f fleet) { headwatertest.Rows[int](f, headwatertest.Hub, "inverse") },
		`is not written at "a", but at hub`: func(f fleet) { feed(f, 1); headwatertest.Rows[int](f, "a", "inverses") },
		`there is no such site`:             func(f fleet) { f.Cut("b") },
		`as the fleet has started`:          func(f fleet) { headwatertest.Await[int](f, headwatertest.Hub, "inverses", 0); feed(f, 1) },
		`as the input has ended`:            func(f fleet) { feed(f, 1); f.WANBytes(); feed(f, 1) },
		`1 rows were rejected or late`:      func(f fleet) { feed(f, 0); f.WANBytes() },
		`has 0 rows, not 1`: func(f fleet) {
			feed(f, 1)
			f.Cut("a")
			f.Patience = 50 * time.Millisecond
			headwatertest.Await[int](f, headwatertest.Hub, "inverses", 1)
		},
	} {
		w, done := &witness{TB: t}, make(chan struct{})
		go func() {
			defer close(done)
			p := headwater.New()
			headwater.Map(headwater.From[number](p, "numbers"), func(n number) int { return 1 / n.N }).To("inverses")
			use(headwatertest.New(w, p))
		}()
		<-done
		for _, cleanup := range slices.Backward(w.cleanups) {
			cleanup()
		}
		require.Contains(t, strings.Join(w.said, "\n"), want)
	}
}

func TestASinkHoldsTheRowsThatCorrectionsLeave(t *testing.T) {
	type event struct{ Time time.Time }
	at := func(second int) event { return event{time.Date(2100, 1, 1, 0, 0, second, 0, time.UTC)} }
	p := headwater.New()
	p.Set("global.max-wait", "10 ms")
	headwater.From[event](p, "events", headwater.EventTime("time", 0)).View("events")
	p.SQL("SELECT COUNT(*) FROM TUMBLE(events, `time`, INTERVAL '1' SECOND) GROUP BY window_start, window_end")
	f := headwatertest.New(t, p)
	headwatertest.Feed(f, "a", "events", []event{at(0), at(1)})
	headwatertest.Feed(f, "b", "events", []event{at(0), at(0)})
	f.Cut("b")
	require.Equal(t, []int{1}, headwatertest.Await[int](f, headwatertest.Hub, headwatertest.Printed, 1))
	// The second window may come before the correction of the first, or after it.
	require.ElementsMatch(t, []int{3, 1}, headwatertest.Rows[int](f, headwatertest.Hub, headwatertest.Printed))
}
