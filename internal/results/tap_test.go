package results

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func TestTapKeepsRowsOnlyWhileItIsRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		tap := NewTap(time.UTC)
		var cursor string
		expect := func(wantSkipped bool, want ...int) {
			t.Helper()
			rows, next, skipped := tap.Read(ended(), cursor)
			require.Equal(t, want, idsOf(t, rows))
			require.Equal(t, wantSkipped, skipped)
			cursor = next
		}
		tap.Write(testSchema(), rowsOf(1, 1))
		go func() {
			time.Sleep(2 * tapTime)
			tap.Write(testSchema(), rowsOf(1, 2))
		}()
		rows, cursor, skipped := tap.Read(t.Context(), "")
		require.Equal(t, []int{2}, idsOf(t, rows))
		require.False(t, skipped)

		tap.Write(testSchema(), rowsOf(1, 3, 4))
		expect(false, 3, 4)
		tap.Write(testSchema(), rowsOf(maxTapBytes/3, 5, 6, 7))
		expect(true, 6, 7)
		tap.Write(testSchema(), rowsOf(maxTapBytes, 8))
		expect(true)

		time.Sleep(2 * tapTime)
		tap.Write(testSchema(), rowsOf(1, 9))
		expect(true)
		tap.Write(testSchema(), rowsOf(1, 10))
		expect(false, 10)

		tap = NewTap(time.UTC)
		expect(true)
		expect(false)
	})
}
