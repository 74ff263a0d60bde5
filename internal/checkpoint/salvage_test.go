package checkpoint

import (
	"bytes"
	"fmt"
	"math/bits"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/broker"
)

// salvager is a store that is stopped, harmed and started again.
type salvager struct {
	t    *testing.T
	dir  string
	b    *broker.Broker
	told []string
}

// restart destroys the messages that hold any of the texts.
func (s *salvager) restart(texts ...string) (*Log, [][]byte) {
	if s.b != nil {
		s.b.Close()
	}
	blocks, err := filepath.Glob(filepath.Join(s.dir, "jetstream", "$G", "streams", Stream("task"), "msgs", "*.blk"))
	require.NoError(s.t, err)
	for _, path := range blocks {
		data, err := os.ReadFile(path)
		require.NoError(s.t, err)
		for _, text := range texts {
			data = bytes.ReplaceAll(data, []byte(text), make([]byte, len(text)))
		}
		require.NoError(s.t, os.WriteFile(path, data, 0o600))
	}
	s.told = nil
	s.b, err = broker.Start(broker.Config{Dir: s.dir, Salvage: func(_, what string) { s.told = append(s.told, what) }})
	require.NoError(s.t, err)
	s.t.Cleanup(s.b.Close)
	return open(s.t, s.b)
}

func TestSalvageKeepsTheLongestIntactPrefix(t *testing.T) {
	t.Parallel()
	long := append(append([]byte("<2>"), make([]byte, partBytes)...), "<3>"...)
	all := [][]byte{[]byte("<0>"), []byte("<1>"), long, []byte("<4>")}
	recordOf := []int{0, 1, 2, 2, 3}
	for victims := 1; victims < 1<<len(recordOf); victims++ {
		if bits.OnesCount(uint(victims)) > 2 && victims != 1<<len(recordOf)-1 {
			continue
		}
		s := &salvager{t: t, dir: t.TempDir()}
		l, _ := s.restart()
		require.NoError(t, l.Append([]byte("superseded"), true))
		for i, record := range all {
			require.NoError(t, l.Append(record, i == 0))
		}
		var texts []string
		want := all
		for message, record := range recordOf {
			if victims>>message&1 == 1 {
				texts, want = append(texts, fmt.Sprintf("<%d>", message)), want[:min(record, len(want))]
			}
		}
		want = append([][]byte(nil), want...)
		for range 2 { // Until it is appended to, a log goes on saying so.
			var records [][]byte
			l, records = s.restart(texts...)
			require.Equal(t, want, records, "%v", texts)
			require.True(t, l.Salvaged(), "%v", texts)
			require.NotEmpty(t, s.told)
		}
		require.NoError(t, l.Append([]byte("next"), false))
		l, records := s.restart()
		require.Equal(t, append(want, []byte("next")), records, "%v", texts)
		require.False(t, l.Salvaged())
		require.Empty(t, s.told)
		s.b.Close()
	}
}

func TestASalvagedLogCanBeDamagedAgain(t *testing.T) {
	t.Parallel()
	s := &salvager{t: t, dir: t.TempDir()}
	l, _ := s.restart()
	for _, text := range []string{"first", "second", "third"} {
		require.NoError(t, l.Append([]byte(text), false))
	}
	l, _ = s.restart("second")
	require.Equal(t, []string{
		"damage on disk has destroyed message 2",
		"the checkpoints after message 1 cannot be used, so the task goes back to that one",
	}, s.told)
	require.NoError(t, l.Append([]byte("fourth"), false))
	l, records := s.restart("fourth")
	require.Equal(t, [][]byte{[]byte("first")}, records)
	require.True(t, l.Salvaged())
}

func TestANewerFormatIsNotSalvaged(t *testing.T) {
	t.Parallel()
	s := &salvager{t: t, dir: t.TempDir()}
	l, _ := s.restart()
	require.NoError(t, l.stream.Append(0, []byte{formatVersion + 1}))
	_, _, err := Open(s.b, "task")
	require.ErrorContains(t, err, "a newer Headwater wrote it")
}
