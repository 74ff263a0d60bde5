package headwater_test

import (
	"context"
	"encoding/json"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater"
)

// trickle gives a few rows, over a time in which its site sends partials several times.
func trickle(_ context.Context, _ string, n int, emit func(tick, int) error) (err error) {
	for ; n < 6 && err == nil; n++ {
		time.Sleep(100 * time.Millisecond)
		err = emit(tick{N: n}, n+1)
	}
	return err
}

func TestABacklogMergesTheAccumulatorsOfGoCode(t *testing.T) {
	t.Parallel()
	b := newMixed(t)
	headwater.RegisterAggregate[string](b.Pipeline, "names", (*nameSet).list)
	headwater.RegisterSource(b.Pipeline, "trickle", func(context.Context, headwater.TableInfo[struct{}]) (headwater.Source[int, tick], error) {
		return headwater.Source[int, tick]{Live: true, Read: trickle}, nil
	})
	b.SQL(`CREATE TABLE t (n INT) WITH ('connector' = 'trickle');
		CREATE TABLE o (odd INT, c BIGINT, ns STRING, PRIMARY KEY (odd) NOT ENFORCED) WITH ('connector' = 'filesystem', 'path' = '` + filepath.Join(b.dir, "out.csv") + `');
		INSERT INTO o SELECT n % 2, COUNT(*), names(CAST(n AS STRING)) FROM t GROUP BY n % 2`)
	sites := "sites: [{name: hq, tier: hub}, {name: east, tier: spoke, sources: {t: {}}}]\nevents: [{at: 0s, cut: east, for: 600ms}]"
	require.NoError(t, b.run(t, "--topology", b.write(t, "sites.yaml", sites)))
	require.Equal(t, "odd,c,ns\n0,3,0+2+4\n1,3,1+3+5\n", b.read(t, "out.csv"))
}

func TestALiveSourceThatIsHeldUpSheds(t *testing.T) {
	const rows = 500_000
	b, taken := newMixed(t), 0
	headwater.RegisterSource(b.Pipeline, "flood", func(context.Context, headwater.TableInfo[struct{}]) (headwater.Source[int, tick], error) {
		return headwater.Source[int, tick]{Live: true, Read: func(_ context.Context, _ string, n int, emit func(tick, int) error) (err error) {
			for ; n < rows && err == nil; n++ {
				err = emit(tick{N: n}, n+1)
			}
			return err
		}}, nil
	})
	b.RegisterFunction("slowly", func(int) bool {
		if taken++; taken <= 3 {
			time.Sleep(500 * time.Millisecond) // Long enough for the source to fill every queue, on any machine.
		}
		return true
	})
	b.SQL(`CREATE TABLE t (n INT) WITH ('connector' = 'flood', 'scan.shed-after' = '100 ms');
		CREATE TABLE o (n INT) WITH ('connector' = 'blackhole');
		INSERT INTO o SELECT n FROM t WHERE slowly(n)`)
	require.NoError(t, b.run(t, "--report", filepath.Join(b.dir, "report.json")))
	var report struct {
		Read    int `json:"rows_read"`
		Shed    int `json:"rows_shed"`
		Written int `json:"rows_written"`
	}
	require.NoError(t, json.Unmarshal([]byte(b.read(t, "report.json")), &report))
	require.Positive(t, report.Shed)
	require.Equal(t, []int{rows, taken, taken}, []int{report.Read + report.Shed, report.Read, report.Written})
}
