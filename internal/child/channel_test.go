package child

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"

	"github.com/headwater/headwater/internal/checkpoint"
	"github.com/headwater/headwater/internal/diag"
)

// connect returns a channel whose other end has a handler, and a function that breaks it.
func connect(t *testing.T, handle handler) (near *channel, hangUp func()) {
	nearIn, farOut := io.Pipe()
	farIn, nearOut := io.Pipe()
	near, far := newChannel(nearOut), newChannel(farOut)
	go near.listen(nearIn, nil)
	go far.listen(farIn, handle)
	hangUp = func() { _, _ = nearOut.Close(), farOut.Close() }
	t.Cleanup(func() {
		hangUp()
		<-near.ended
		<-far.ended
	})
	return near, hangUp
}

func TestCallsAtOnceGetTheirOwnReplies(t *testing.T) {
	c, _ := connect(t, func(_ context.Context, m message) (message, error) {
		return message{on: m.on + 1, number: m.number, body: m.body}, nil
	})
	var calling sync.WaitGroup
	for i := range 50 {
		calling.Go(func() {
			body := bytes.Repeat([]byte{byte(i)}, i*bufferBytes/16)
			reply, err := c.ask(message{verb: verbNext, on: uint32(i), number: 1 << i, body: body})
			assert.NoError(t, err)
			assert.Equal(t, message{verbReply, reply.id, uint32(i + 1), 1 << i, body}, reply)
		})
	}
	calling.Wait()
}

func TestErrorsKeepTheirMeaning(t *testing.T) {
	c, hangUp := connect(t, func(ctx context.Context, m message) (message, error) {
		switch m.verb {
		case verbCommit:
			return message{}, fmt.Errorf("too late: %w", checkpoint.ErrFenced)
		case verbPrepare:
			return message{}, diag.Errorf(diag.Pos{}, "it is wrong").WithHint("mend it")
		case verbRebase:
			return find[message](&service{}, m), nil
		}
		<-ctx.Done()
		return message{}, ctx.Err()
	})
	_, err := c.ask(message{verb: verbCommit})
	require.ErrorIs(t, err, checkpoint.ErrFenced)
	_, err = c.ask(message{verb: verbPrepare})
	require.EqualError(t, err, "it is wrong; mend it")
	_, err = c.ask(message{verb: verbRebase, on: 9})
	require.ErrorContains(t, err, "internal error")

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	_, err = c.call(ctx, message{verb: verbNext})
	require.ErrorIs(t, err, context.Canceled)

	go hangUp()
	_, err = c.ask(message{verb: verbNext})
	require.Error(t, err)
}

func TestAnotherVersionIsRefused(t *testing.T) {
	c := newChannel(io.Discard)
	c.listen(bytes.NewReader([]byte{version + 1}), nil)
	require.ErrorContains(t, context.Cause(c.ctx), "the same release")
}

func FuzzReadMessage(f *testing.F) {
	var seed bytes.Buffer
	newChannel(&seed).send(message{verbAppend, 1, 2, 3, []byte("frame")})
	f.Add(seed.Bytes())
	f.Add(seed.Bytes()[:headerBytes+1])
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := readMessage(bytes.NewReader(data), 1<<16); err == nil {
			var again bytes.Buffer
			newChannel(&again).send(m)
			require.Equal(t, data[:again.Len()], again.Bytes())
		}
	})
}

func TestOutputIsBounded(t *testing.T) {
	var logged bytes.Buffer
	o := &output{log: slog.New(slog.NewTextHandler(&logged, nil)), limit: rate.NewLimiter(0, 3)}
	fmt.Fprint(o, "one\r\n\ntw")
	fmt.Fprint(o, "o\n", strings.Repeat("x", 5*maxLineBytes), "\n")
	for i := range 100 {
		fmt.Fprint(o, "\nline ", i)
	}
	o.flush()
	require.Regexp(t, `^.*msg=one\n.*msg=two\n.*msg=x+\n.*100 lines .* left out.*\n$`, logged.String())
	require.Less(t, logged.Len(), 2*maxLineBytes)
	require.Regexp(t, `(?s)^, after these lines:\nline 70\n.*line 99$`, o.lastWords())

	fmt.Fprint(o, "fatal error: concurrent map writes\nmain.culprit()\n", strings.Repeat("another goroutine\n", 100))
	require.True(t, strings.HasPrefix(o.lastWords(), ": fatal error: concurrent map writes\nmain.culprit()\n"))
	require.Equal(t, lastLines-1, strings.Count(o.lastWords(), "\n"))
}
