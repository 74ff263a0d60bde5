package link

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

func outcome(a *answerer, s step) *Call {
	c := &Call{Done: make(chan struct{})}
	a.take(s.encode(), c.finish)
	synctest.Wait()
	return c
}

func TestTransfersAreBoundedAndExpire(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, part := &answerer{ctx: t.Context()}, make([]byte, MaxBodyBytes)
		defer a.close()
		for id := range uint64(maxHeldBytes / MaxBodyBytes) {
			require.NoError(t, outcome(a, step{kind: stepPut, transfer: id, data: part}).Err)
		}
		require.ErrorIs(t, outcome(a, step{kind: stepPut, transfer: 99, data: part[:1]}).Err, errBusy)
		require.NoError(t, outcome(a, step{kind: stepForget, transfer: 1}).Err)
		require.ErrorIs(t, outcome(a, step{kind: stepPut, offset: MaxBodyBytes, data: part[:1]}).Err, errNoTransfer)
		require.ErrorIs(t, outcome(a, step{kind: stepHeld, offset: 5}).Err, errNoTransfer)

		time.Sleep(transferLife + time.Second)
		require.ErrorIs(t, outcome(a, step{kind: stepGet, transfer: 2}).Err, errNoTransfer)
		for id := range uint64(maxTransfers) {
			require.NoError(t, outcome(a, step{kind: stepPut, transfer: id, data: part[:1]}).Err)
		}
		require.ErrorIs(t, outcome(a, step{kind: stepPut, transfer: maxTransfers}).Err, errBusy)
	})
}

func TestHandlersAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		finish := make(chan struct{})
		defer close(finish)
		a := &answerer{ctx: t.Context(), handle: func(context.Context, string, []byte) ([]byte, error) {
			<-finish
			return nil, nil
		}}
		for range maxHandlers {
			require.False(t, outcome(a, step{}).Ended())
		}
		require.ErrorIs(t, outcome(a, step{}).Err, errBusy)
		finish <- struct{}{}
		synctest.Wait()
		require.False(t, outcome(a, step{}).Ended())
	})
}
