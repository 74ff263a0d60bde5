package crew

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/broker"
)

type server func(ctx context.Context, c *Conn, hello []byte) error

func connect(t *testing.T) *nats.Conn {
	t.Parallel()
	b, err := broker.Start(broker.Config{Site: "lyon"})
	require.NoError(t, err)
	t.Cleanup(b.Close)
	local, err := b.Local()
	require.NoError(t, err)
	return local.Conn()
}

// talk starts a conversation with a node that serve stands for.
func talk(t *testing.T, serve server) (c *Conn, stop func()) {
	conn := connect(t)
	stop, err := Listen(conn, "a node.*", serve)
	require.NoError(t, err)
	t.Cleanup(stop)
	c, err = Call(t.Context(), conn, "a node.*", []byte("hello"))
	require.NoError(t, err)
	t.Cleanup(c.Close)
	return c, stop
}

func linger(ctx context.Context, _ *Conn, _ []byte) error {
	<-ctx.Done()
	return nil
}

func TestMessagesComeWholeAndInOrder(t *testing.T) {
	c, _ := talk(t, func(ctx context.Context, c *Conn, message []byte) (err error) {
		for err == nil {
			if err = c.Send(ctx, message); err == nil {
				message, err = c.Receive(ctx)
			}
		}
		return err
	})
	source := rand.NewChaCha8([32]byte{})
	messages := [][]byte{[]byte("hello")}
	for _, size := range append([]int{1, maxPartBytes, maxPartBytes + 1, 3 * windowBytes, 7}, make([]int, 2*windowBytes/packetCost)...) {
		message := make([]byte, size)
		_, _ = source.Read(message)
		messages = append(messages, message)
	}
	go func() {
		for _, message := range messages[1:] {
			assert.NoError(t, c.Send(t.Context(), message))
		}
	}()
	for i, want := range messages {
		got, err := c.Receive(t.Context())
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, got), "message %d", i)
	}
}

func TestWhatWasSentComesBeforeTheEnd(t *testing.T) {
	for want, failure := range map[string]error{io.EOF.Error(): nil, "no such file": errors.New("no such file")} {
		t.Run(want, func(t *testing.T) {
			c, _ := talk(t, func(ctx context.Context, c *Conn, hello []byte) error {
				return errors.Join(c.Send(ctx, hello), failure)
			})
			<-c.ctx.Done()
			got, err := c.Receive(t.Context())
			require.NoError(t, err)
			assert.Equal(t, "hello", string(got))
			_, err = c.Receive(t.Context())
			assert.EqualError(t, err, want)
		})
	}
}

func TestSendWaitsForTheReceiver(t *testing.T) {
	c, _ := talk(t, linger)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	sent := 0
	for ; c.Send(ended, make([]byte, maxPartBytes)) == nil; sent += maxPartBytes {
		require.Less(t, sent, windowBytes)
	}
	assert.Greater(t, sent, windowBytes/2)
}

func TestStoppingEndsConversations(t *testing.T) {
	c, stop := talk(t, linger)
	stop()
	_, err := c.Receive(t.Context())
	assert.EqualError(t, err, stoppingText)
}

func TestALostPacketEndsTheConversation(t *testing.T) {
	c, _ := talk(t, linger)
	c.mu.Lock()
	c.number++
	c.mu.Unlock()
	_ = c.Send(t.Context(), nil) // A beat may have shown the gap already.
	_, err := c.Receive(t.Context())
	assert.ErrorContains(t, err, "was due")
}

func TestSilenceEndsTheConversation(t *testing.T) {
	c, _ := talk(t, func(_ context.Context, c *Conn, _ []byte) error {
		c.end(ErrClosed) // As a process that is killed, it says nothing.
		return nil
	})
	_, err := c.Receive(t.Context())
	assert.ErrorContains(t, err, "nothing came for 5s")
}

func TestCallingANodeThatIsNotThere(t *testing.T) {
	_, err := Call(t.Context(), connect(t), "n9", nil)
	assert.EqualError(t, err, "node n9 does not answer")
}

func FuzzPacket(f *testing.F) {
	f.Add(packet{kind: kindLast, number: 3, taken: 9000, body: []byte("rows")}.append(nil))
	f.Fuzz(func(t *testing.T, data []byte) {
		if p, err := parsePacket(data); err == nil {
			again, err := parsePacket(p.append(nil))
			require.NoError(t, err)
			require.Equal(t, p, again)
		}
	})
}
