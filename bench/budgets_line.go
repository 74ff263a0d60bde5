package main

import (
	"context"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/budget"
	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/topology"
	"github.com/headwater/headwater/internal/transport"
	"github.com/headwater/headwater/internal/wan"
)

const lineQueueBytes = 16 << 20

// rigLine is a spoke and a hub, and three channels between them: for a backlog, of high priority, and of normal.
type rigLine struct {
	ctx      context.Context
	fail     context.CancelCauseFunc
	closers  []func()
	network  *wan.Network
	peer     *link.Peer
	channels []lineChannel
}

type lineChannel struct {
	*transport.Outbox
	inbox *transport.Inbox
}

func openLine(ctx context.Context, shape topology.Link) (*rigLine, error) {
	l := &rigLine{}
	l.ctx, l.fail = context.WithCancelCause(ctx)
	if err := l.open(shape); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *rigLine) open(shape topology.Link) (err error) {
	var stores [2]*broker.Broker
	for i, site := range []string{"spoke", "hub"} {
		if stores[i], err = broker.Start(broker.Config{Site: site}); err != nil {
			return err
		}
		l.closers = append(l.closers, stores[i].Close)
	}
	address, err := l.serve(stores[1], shape)
	if err != nil {
		return err
	}
	meter := budget.Open(budget.Config{Allowance: shape.Allowance})
	l.peer = link.Dial(link.PeerConfig{Meter: meter, Dial: func(ctx context.Context) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		return meter.Wrap(conn), err
	}})
	l.closers = append(l.closers, meter.Close, l.peer.Close)
	for i, p := range []topology.Priority{topology.Normal, topology.High, topology.Normal} {
		c := transport.Channel{ID: fmt.Sprint("c", i), From: "spoke", To: "hub", Priority: p}
		inbox, err := transport.OpenInbox(stores[1], c, 0, lineQueueBytes)
		if err != nil {
			return err
		}
		l.closers = append(l.closers, inbox.Close)
		outbox, err := transport.OpenOutbox(stores[0], l.peer, c, lineQueueBytes)
		if err != nil {
			return err
		}
		l.closers, l.channels = append(l.closers, outbox.Close), append(l.channels, lineChannel{outbox, inbox})
		select {
		case <-outbox.Linked():
		case <-l.ctx.Done():
		}
	}
	return context.Cause(l.ctx)
}

// serve starts the hub's end, and returns the address of the proxy before it.
func (l *rigLine) serve(store *broker.Broker, shape topology.Link) (string, error) {
	server, err := link.NewServer(store, link.ServerConfig{Handle: func(context.Context, link.Caller, string, []byte) ([]byte, error) { return nil, nil }})
	if err != nil {
		return "", err
	}
	l.closers = append(l.closers, server.Close)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go server.Serve(conn, link.Caller{Site: "spoke"})
		}
	}()
	sites := &topology.Topology{Sites: []topology.Site{{Name: "spoke"}, {Name: "hub"}}}
	shape.Latency = 20 * time.Millisecond
	sites.SetLink("spoke", "hub", shape)
	l.network = wan.New(sites)
	l.closers = append(l.closers, func() { listener.Close() }, l.network.Close)
	return l.network.Route("spoke", "hub", listener.Addr().String())
}

func (l *rigLine) close() {
	l.fail(nil)
	for _, closer := range slices.Backward(l.closers) {
		closer()
	}
}

func (l *rigLine) carried() (bytes float64) {
	for _, direction := range l.network.Traffic() {
		bytes += float64(direction.Bytes)
	}
	return bytes
}

func (l *rigLine) ask() error {
	_, err := l.peer.Ask(l.ctx, "b", make([]byte, 25))
	return err
}

// flood keeps the first channel's outbox full.
func (l *rigLine) flood() *transport.Outbox {
	c := l.channels[0]
	go func() {
		var err error
		for frame, position := make([]byte, 256<<10), uint64(0); err == nil; {
			position, err = c.Append(l.ctx, position, frame)
		}
		l.fail(err)
	}()
	go func() {
		for c.take(l.ctx) == nil { //nolint:revive // Append fails too.
		}
	}()
	return c.Outbox
}

func (c lineChannel) take(ctx context.Context) error {
	_, position, err := c.inbox.Next(ctx)
	c.inbox.Release(position)
	return err
}

// carry returns a function that sends a small frame, and waits for it at the other end.
func (c lineChannel) carry(ctx context.Context) func() error {
	var position uint64
	return func() (err error) {
		if position, err = c.Append(ctx, position, make([]byte, probeBytes)); err != nil {
			return err
		}
		return c.take(ctx)
	}
}
