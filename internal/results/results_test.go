package results

import (
	"context"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/connector"
)

func testSchema() batch.Schema {
	return batch.Schema{{Name: "id", Type: batch.Of(batch.BigInt)}, {Name: "note", Type: batch.Of(batch.String)}}
}

func rowsOf(noteBytes int, ids ...int) *batch.Batch {
	b := batch.New(testSchema())
	for _, id := range ids {
		b.AppendRow(batch.Value{Int: int64(id)}, batch.Value{Text: strings.Repeat("n", noteBytes)})
	}
	return b
}

func idsOf(t *testing.T, rows []json.RawMessage) (ids []int) {
	for _, text := range rows {
		var row struct{ ID int }
		require.NoError(t, json.Unmarshal(text, &row))
		ids = append(ids, row.ID)
	}
	return ids
}

func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

type hub struct {
	*testing.T
	broker  *broker.Broker
	account *broker.Account
}

func startHub(t *testing.T, dir string) hub {
	b, err := broker.Start(broker.Config{Site: "hub", Dir: dir})
	require.NoError(t, err)
	t.Cleanup(b.Close)
	account, err := b.Local()
	require.NoError(t, err)
	return hub{t, b, account}
}

func (h hub) open(stream string, state []byte) *sink {
	s := NewSink(h.account, stream, testSchema(), time.UTC, false)
	require.Implements(h, (*connector.Holder)(nil), s)
	require.NoError(h, s.Open(state))
	return s.(*sink)
}

func (h hub) hold(s *sink, b *batch.Batch) []byte {
	require.NoError(h, s.Write(b))
	require.Positive(h, s.Holding())
	state, err := s.Checkpoint()
	require.NoError(h, err)
	return state
}

func (h hub) show(s *sink, b *batch.Batch) []byte {
	state := h.hold(s, b)
	require.NoError(h, s.Commit())
	return state
}

// rest reads all that follows a cursor, without waiting.
func (h hub) rest(cursor string, last int, streams ...string) (ids []int, next string, skipped bool) {
	for {
		rows, next, gap, err := Read(ended(), h.account, streams, cursor, last)
		require.NoError(h, err)
		if ids, cursor, skipped = append(ids, idsOf(h.T, rows)...), next, skipped || gap; len(rows) == 0 {
			return ids, next, skipped
		}
	}
}

func (h hub) all() []int {
	ids, _, skipped := h.rest("", -1, "r")
	require.False(h, skipped)
	return ids
}

func TestRowsShowOnceAcrossCommitsAndRestarts(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	h := startHub(t, dir)
	require.Empty(t, h.all())
	s := h.open("r", nil)
	state := h.hold(s, rowsOf(1, 1, 2))
	require.Empty(t, h.all())
	require.NoError(t, s.Commit())
	require.NoError(t, s.Commit())
	state = h.hold(h.open("r", state), rowsOf(1, 3))
	ids, cursor, _ := h.rest("", -1, "r")
	require.Equal(t, []int{1, 2}, ids)

	h.broker.Close()
	h = startHub(t, dir)
	h.open("r", state)
	h.show(h.open("r", state), rowsOf(1, 4))
	ids, _, skipped := h.rest(cursor, 0, "r")
	require.Equal(t, []int{3, 4}, ids)
	require.False(t, skipped)
}

func TestFencedWriterChangesNothing(t *testing.T) {
	t.Parallel()
	h := startHub(t, "")
	old := h.open("r", nil)
	state := h.hold(old, rowsOf(maxTextBytes, 1, 2))
	require.NoError(t, old.place(1, old.held[0])) // It freezes in the middle of a row.
	require.Empty(t, h.all())
	current := h.open("r", state)
	h.show(current, rowsOf(1, 3))
	require.NoError(t, old.Commit())
	h.hold(old, rowsOf(1, 99))
	h.hold(h.open("r", state), rowsOf(1, 98))
	h.show(current, rowsOf(1, 4))
	require.Equal(t, []int{1, 2, 3, 4}, h.all())
}

func TestLostStreamIsBegunAgain(t *testing.T) {
	t.Parallel()
	h := startHub(t, "")
	s := h.open("r", nil)
	h.show(s, rowsOf(1, 1))
	h.show(s, rowsOf(1, 2))
	_, cursor, _ := h.rest("", -1, "r")
	state := h.hold(s, rowsOf(1, 3))

	h = startHub(t, "")
	s = h.open("r", state)
	_, cursor, skipped := h.rest(cursor, 0, "r")
	require.True(t, skipped)
	h.show(s, rowsOf(1, 4))
	ids, _, _ := h.rest(cursor, 0, "r")
	require.Equal(t, []int{3, 4}, ids)
}

func TestCopyThatLagsDoesNotMoveACursorBack(t *testing.T) {
	t.Parallel()
	dir, lagging := t.TempDir(), t.TempDir()
	h := startHub(t, dir)
	state := h.show(h.open("r", nil), rowsOf(1, 1))
	h.broker.Close()
	require.NoError(t, os.CopyFS(lagging, os.DirFS(dir)))
	h = startHub(t, dir)
	state = h.hold(h.open("r", state), rowsOf(1, 2))
	h.open("r", state)
	ids, cursor, _ := h.rest("", -1, "r")
	require.Equal(t, []int{1, 2}, ids)

	h = startHub(t, lagging)
	_, _, _, err := Read(ended(), h.account, []string{"r"}, cursor, 0)
	require.ErrorIs(t, err, errBehind)
	h.show(h.open("r", state), rowsOf(1, 3))
	ids, _, skipped := h.rest(cursor, 0, "r")
	require.Equal(t, []int{3}, ids)
	require.False(t, skipped)
}

func TestLastRowsAcrossStreamsAndLargeRows(t *testing.T) {
	t.Parallel()
	h := startHub(t, "")
	first, second := h.open("a", nil), h.open("b", nil)
	h.show(first, rowsOf(1, 1, 2, 3))
	h.show(first, rowsOf(maxPageBytes+5, 4))
	h.show(second, rowsOf(maxTextBytes/3, 5, 6, 7, 8))
	h.show(second, rowsOf(maxTextBytes, 9))
	want := []int{1, 2, 3, 4, 5, 6, 7, 8, 9}
	for last := range 11 {
		ids, _, skipped := h.rest("", last, "a", "none", "b")
		require.Equal(t, want[max(9-last, 0):], append([]int{}, ids...), last)
		require.False(t, skipped)
	}
}

func TestRingDropsTheOldestAndSaysSo(t *testing.T) {
	t.Parallel()
	h := startHub(t, "")
	const rowBytes, kept = 3 * maxTextBytes / 2, 4 * maxTextBytes
	_, err := h.account.OpenRing("r", kept) // The first limit stays.
	require.NoError(t, err)
	s := h.open("r", nil)
	state := h.show(s, rowsOf(1, 0))
	_, cursor, _ := h.rest("", -1, "r")
	for id := 1; id <= 6; id++ {
		h.show(s, rowsOf(rowBytes, id))
	}
	h.open("r", state)
	ids, _, skipped := h.rest(cursor, 0, "r")
	require.True(t, skipped)
	require.Equal(t, []int{5, 6}, ids)
	require.Equal(t, ids, h.all())

	h.open("new", nil)
	stream, err := h.account.JetStream().Stream(t.Context(), "new")
	require.NoError(t, err)
	require.EqualValues(t, KeptBytes, stream.CachedInfo().Config.MaxBytes)
}

func TestReadWaitsForRows(t *testing.T) {
	t.Parallel()
	h := startHub(t, "")
	_, cursor, _ := h.rest("", 0, "r")
	got := make(chan []json.RawMessage)
	go func() {
		rows, _, _, _ := Read(t.Context(), h.account, []string{"r"}, cursor, 0)
		got <- rows
	}()
	s := NewSink(h.account, "r", testSchema(), time.UTC, true)
	require.NoError(t, s.Open(nil))
	h.show(s.(*sink), rowsOf(1, 1))
	rows := <-got
	require.Len(t, rows, 1)
	require.JSONEq(t, `{"id":1,"note":"n","_op":"insert"}`, string(rows[0]))
}

func TestGarbageIsRefused(t *testing.T) {
	t.Parallel()
	h := startHub(t, "")
	state := h.show(h.open("r", nil), rowsOf(1, 1))
	_, cursor, _ := h.rest("", -1, "r")
	huge := encodeCursor([]*follower{{name: "r", position: position{after: 1<<64 - 1}}})
	for _, bad := range []string{"0", "../>", cursor[1:], cursor + "A", huge, strings.Repeat("A", 1<<20)} {
		_, _, _, err := Read(ended(), h.account, []string{"r"}, bad, 0)
		require.ErrorIs(t, err, ErrCursor)
	}
	for _, bad := range [][]byte{{9}, state[:len(state)-1]} {
		require.ErrorContains(t, NewSink(h.account, "r", testSchema(), time.UTC, false).Open(bad), "cannot resume the results in r")
	}
}

func FuzzDecoders(f *testing.F) {
	f.Add([]byte(encodeCursor([]*follower{{name: "r", position: position{3, 4, 5}}})))
	f.Add([]byte{version, 1, 3, version, 0, '\n'})
	f.Fuzz(func(t *testing.T, data []byte) {
		if _, err := decodeCursor(string(data)); err != nil {
			require.ErrorIs(t, err, ErrCursor)
		}
		if _, held, err := decodeState(data); err == nil {
			for _, message := range held {
				require.GreaterOrEqual(t, len(message), headerBytes)
			}
		}
		rows, _, skipped := NewTap(time.UTC).Read(ended(), string(data))
		require.Empty(t, rows)
		require.Equal(t, len(data) > 0, skipped)
	})
}
