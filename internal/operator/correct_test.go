package operator_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

var shownColumns = batch.Schema{
	{Name: "s", Type: batch.Of(batch.String)}, {Name: "x", Type: batch.Of(batch.Double)}, {Name: "n", Type: batch.Of(batch.Int)},
}

// changelog writes down each row, after whether it is a deletion.
type changelog []string

func (c *changelog) Rows(b *batch.Batch) error {
	for i := range b.Len {
		row := b.Row(i)
		*c = append(*c, fmt.Sprintf("%t %q %t %g %d", b.Deleted[i], row[0].Text, row[0].Null, row[1].Float, row[2].Int))
	}
	return nil
}

func (*changelog) Advance(progress.Time) error { return nil }

func newCorrector(schema batch.Schema, ledgers int) (c *operator.Corrector, all []*operator.Ledger, log *changelog) {
	log = &changelog{}
	c = operator.NewCorrector(schema, &operator.Budget{}, log)
	for range ledgers {
		all = append(all, c.NewLedger())
	}
	return c, all, log
}

// show makes the rows of the window that ends at 10 one for each of floats.
func show(t testing.TB, c *operator.Corrector, l *operator.Ledger, text batch.Value, floats ...float64) {
	b := batch.New(shownColumns)
	for _, f := range floats {
		b.AppendRow(text, batch.Value{Float: f}, batch.Value{Int: -1})
	}
	l.Collect(10)
	require.NoError(t, c.Rows(b))
	l.Pause()
	require.NoError(t, l.Settle(0, 10, false))
}

func TestRowsAreTheSameOnlyIfTheyAreWrittenAlike(t *testing.T) {
	c, ledgers, log := newCorrector(shownColumns, 1)
	show(t, c, ledgers[0], batch.Value{}, math.NaN(), 0, 1, 1, 1)
	*log = nil
	show(t, c, ledgers[0], batch.Value{}, 1, math.Copysign(0, -1), math.NaN(), 1)
	require.Equal(t, changelog{`true "" false 0 -1`, `true "" false 1 -1`, `false "" false -0 -1`}, *log)

	show(t, c, ledgers[0], batch.Value{}, 1)
	*log = nil
	show(t, c, ledgers[0], batch.Value{Null: true}, 1)
	require.Equal(t, changelog{`true "" false 1 -1`, `false "" true 1 -1`}, *log)
}

func savedRows(t testing.TB) []byte {
	c, ledgers, _ := newCorrector(shownColumns, 2)
	show(t, c, ledgers[0], batch.Value{Text: "a"}, 1)
	show(t, c, ledgers[1], batch.Value{Text: "b"}, 2)
	var w codec.Writer
	c.Save(&w, true)
	return w.Buf
}

func TestTheRowsOfAnAggregateThatHasGoneAreDeleted(t *testing.T) {
	c, ledgers, log := newCorrector(shownColumns, 1)
	require.NoError(t, c.Load([][]byte{savedRows(t)}))
	show(t, c, ledgers[0], batch.Value{Text: "a"}, 1)
	require.Equal(t, changelog{`true "b" false 2 -1`}, *log)
}

func TestSavedRowsWithOtherColumnsAreRefused(t *testing.T) {
	c, _, _ := newCorrector(input, 2)
	require.ErrorContains(t, c.Load([][]byte{savedRows(t)}), "do not fit the columns")
}

func FuzzCorrectorLoad(f *testing.F) {
	f.Add(savedRows(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, ledgers, _ := newCorrector(shownColumns, 1)
		if err := c.Load([][]byte{data}); err != nil {
			require.ErrorIs(t, err, codec.ErrMalformed)
			return
		}
		require.NoError(t, ledgers[0].Settle(progress.Start, progress.End, true))
		require.Zero(t, c.Size())
	})
}
