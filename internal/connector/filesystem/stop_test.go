//go:build unix

package filesystem

import (
	"context"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/headwater/headwater/internal/connector"
)

// piped is a split that reads standard input, with both ends of that pipe.
type piped struct {
	*reading
	stdin, writer *os.File
}

// pipeHolding returns a pipe whose split has taken text and returned its first block.
func pipeHolding(t *testing.T, format string, text []byte) (piped, []string) {
	stdin, writer, err := os.Pipe()
	require.NoError(t, err)
	table := tableIn("", "path", "-", "format", format)
	table.Stdin, table.BlockBytes = stdin, 100
	p := piped{openOne(t, table), stdin, writer}
	t.Cleanup(func() {
		p.Close()
		stdin.Close()
		writer.Close()
	})
	_, err = writer.Write(text)
	require.NoError(t, err)
	lines, err := p.next(t.Context())
	require.NoError(t, err)
	require.Eventually(t, p.empty, time.Minute, time.Millisecond)
	return p, lines
}

// empty reports whether the split has taken all that was written.
func (p piped) empty() (empty bool) {
	raw, err := p.stdin.SyscallConn()
	return err == nil && raw.Control(func(fd uintptr) {
		n, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, 0)
		empty = err == nil && n == 0
	}) == nil && empty
}

func stopped(t *testing.T) context.Context {
	ctx, stop := context.WithCancelCause(t.Context())
	stop(connector.ErrStopped)
	return ctx
}

func (p piped) drain(t *testing.T) (all []string) {
	for {
		lines, err := p.next(stopped(t))
		if err != nil {
			require.ErrorIs(t, err, connector.ErrStopped)
			return all
		}
		all = append(all, lines...)
	}
}

func (p piped) left(t *testing.T) string {
	require.NoError(t, p.writer.Close())
	rest, err := io.ReadAll(p.stdin)
	require.NoError(t, err)
	return string(rest)
}

func TestStopDeliversWhatWasReadAhead(t *testing.T) {
	for _, kind := range []compression{plain, gzipped, zstandard} {
		p, all := pipeHolding(t, "json", pack(t, kind, jsonRows(0, 150)))
		require.Less(t, len(all), 150)
		all = append(all, p.drain(t)...)
		require.Len(t, all, 150)
		require.Equal(t, `stdin:150 149 "n"`, all[149])

		_, err := p.writer.WriteString("later\n")
		require.NoError(t, err)
		require.Equal(t, "later\n", p.left(t), "a stopped split takes no more")
	}
}

func TestStopRejectsAnUnfinishedRecord(t *testing.T) {
	const reason = ": the run was stopped before the rest of this record arrived"
	for rest, want := range map[string][]string{
		"2,hal":        {`stdin:3 bad "2,hal"` + reason},
		"2,\"a\n3,b\n": {`stdin:3 bad "2,\"a\n3,b\n"` + reason},
		"\n":           nil,
	} {
		for _, writerEnds := range []bool{false, true} {
			p, first := pipeHolding(t, "csv", []byte("id,note\n1,a\n"+rest))
			require.Equal(t, []string{`stdin:2 1 "a"`}, first)
			if writerEnds {
				require.NoError(t, p.writer.Close())
			}
			require.Equal(t, want, p.drain(t))
		}
	}
}

func TestShutTapFinishesItsLineAndTakesNoMore(t *testing.T) {
	stdin, writer, err := os.Pipe()
	require.NoError(t, err)
	defer stdin.Close()
	_, err = writer.WriteString("one\ntwo\nthree\n")
	require.NoError(t, err)
	ctx, shut := context.WithCancelCause(t.Context())
	in := &tap{raw: stdin, shut: ctx, watch: newWatch(ctx, stdin), lines: true}
	defer in.watch.close()

	_, err = io.ReadFull(in, make([]byte, len("one\nt")))
	require.NoError(t, err)
	shut(connector.ErrStopped)
	rest, err := io.ReadAll(in)
	require.ErrorIs(t, err, connector.ErrStopped)
	require.Equal(t, "wo\n", string(rest))
	require.Equal(t, "three\n", piped{stdin: stdin, writer: writer}.left(t))
}

func TestStopGivesUpOnAReaderThatCannotBeWatched(t *testing.T) {
	quiet, writer := io.Pipe()
	defer writer.Close()
	table := tableIn("", "path", "-", "format", "json")
	table.Stdin = io.MultiReader(strings.NewReader(jsonRows(0, 1)+"{"), quiet)
	p := piped{reading: openOne(t, table)}
	defer p.Close()
	_, err := p.next(t.Context())
	require.NoError(t, err)
	require.Len(t, p.drain(t), 1)
}
