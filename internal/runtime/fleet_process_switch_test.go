package runtime_test

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater"
	"github.com/headwater/headwater/internal/flow"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/runtime"
)

func TestASwitchFiresNoTimerThatLaterRowsWouldHaveDeleted(t *testing.T) {
	type row struct {
		TS time.Time
		ID int
	}
	type alarm struct{ Key int }
	type watch = headwater.Context[int, time.Time, alarm]
	const silentKey = -1
	for _, now := range []bool{false, true} {
		dir, text := t.TempDir(), "ts,id,note\n"+eventLine(0, silentKey)
		for i := range 50 {
			text += eventLine(i, i)
		}
		writeFiles(t, dir, map[string]string{"in/a-0.csv": text})
		p := headwater.New()
		rows := headwater.From[row](p, "events", headwater.With{"connector": "filesystem", "format": "csv"}, headwater.EventTime("ts", delaySeconds*time.Second))
		headwater.Process(headwater.KeyBy(rows, func(r row) int { return r.ID % 3 }), func(c watch, r row) error {
			c.DeleteTimer(*c.State())
			*c.State() = r.TS.Add(5 * time.Second)
			c.SetTimer(*c.State())
			return nil
		}, func(c watch) error {
			c.Emit(alarm{c.Key()})
			return nil
		}).To("alarms", headwater.File("alarms.jsonl"))
		run := newCountingRun(t, rand.New(rand.NewPCG(1, 1)), dir, counting("unused", 1, ""), "a")
		var err error
		run.graph, err = flow.Of(p).Compile(dir)
		require.NoError(t, err)

		run.read("a", lineByLine(stopAt(12)))
		run.read("a", turn{act: func(task *runtime.Task) { task.Yield(runtime.Switch{At: progress.Start, Now: now, Next: run.graph}) }})
		run.merge(turn{})
		require.Equal(t, []alarm{{silentKey}}, readLines[alarm](t, dir, "alarms.jsonl"))
	}
}
