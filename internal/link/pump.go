package link

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync/atomic"
	"time"
)

const (
	// pulseDelay is the longest that the hub stays silent after it has heard anything. So silence
	// tells a peer that its link has stalled, and never that the link is thin or the hub busy.
	pulseDelay = 500 * time.Millisecond
	// silenceLimit is how long the hub keeps a connection on which it hears nothing.
	silenceLimit = 3 * idleInterval

	// A connection has a small buffer each way until it fills one.
	smallBufferBytes = 1 << 10
	largeBufferBytes = 16 << 10
)

// pump copies between a caller's connection and the front server.
type pump struct {
	caller, front net.Conn
	owed          atomic.Bool // Something has come in since anything went out.
	pulse         *time.Timer
}

func newPump(caller, front net.Conn, pulse func()) *pump {
	p := &pump{caller: caller, front: front}
	p.pulse = time.AfterFunc(time.Hour, func() {
		if p.owed.Load() {
			pulse()
		}
	})
	return p
}

func (p *pump) inward() error {
	defer p.pulse.Stop()
	expect := func() { _ = p.caller.SetReadDeadline(time.Now().Add(silenceLimit)) } // If it fails, so does Read.
	expect()
	err := copyAll(p.front, p.caller, func() {
		if expect(); !p.owed.Swap(true) {
			p.pulse.Reset(pulseDelay)
		}
	})
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("the node has been silent for %v", silenceLimit)
	case errors.Is(err, io.EOF):
		return errors.New("the node has hung up")
	}
	return err
}

func (p *pump) outward() error {
	err := copyAll(p.caller, p.front, func() { p.owed.Store(false) })
	if errors.Is(err, io.EOF) {
		return errors.New("the node has broken the protocol, or does not read")
	}
	return err
}

// copyAll calls moving before each write, and returns the first error.
func copyAll(to io.Writer, from io.Reader, moving func()) error {
	for buffer := make([]byte, smallBufferBytes); ; {
		n, err := from.Read(buffer)
		if n > 0 {
			moving()
			if _, err := to.Write(buffer[:n]); err != nil {
				return err
			}
		}
		if err != nil {
			return err
		}
		if n == len(buffer) && n < largeBufferBytes {
			buffer = make([]byte, 4*n)
		}
	}
}
