package link

import (
	"encoding/hex"
	"errors"
	"strings"

	"github.com/nats-io/nats.go"

	"github.com/headwater/headwater/internal/broker"
)

const (
	// gonePrefix starts the subject that tells of the end of a link. The site's token follows.
	gonePrefix = "link.gone."
	// maxCounterBytes is what may wait at a counter: the full windows of 32 links.
	maxCounterBytes = 32 * maxWindowBytes
)

// Counter is the port of one channel for all sites at once.
type Counter struct {
	conn           *nats.Conn
	channel        string
	requests, gone *nats.Subscription
}

// OpenCounter gives take the requests of a channel until Close, or until another counter is opened for
// it. It calls gone when a site's link has ended, or a notice has found none. Neither may block.
func OpenCounter(store *broker.Account, channel string, take func(site string, data []byte) error, gone func(site string)) (c *Counter, err error) {
	if err := CheckChannel(channel); err != nil {
		return nil, err
	}
	c = &Counter{conn: store.Conn(), channel: channel}
	if err := c.conn.Publish(portSubject("", channel), nil); err != nil {
		return nil, err
	}
	c.requests, err = c.conn.Subscribe(strings.Replace(portSubject("", channel), "."+token("")+".", ".*.", 1), func(m *nats.Msg) {
		switch site := siteOf(m.Subject); {
		case site == "":
			_ = m.Sub.Unsubscribe() // It fails only once the broker has stopped.
		case m.Reply == "":
			gone(site)
		default:
			responder(c.conn, m)(nil, take(site, m.Data))
		}
	})
	if err != nil {
		return nil, err
	}
	c.gone, err = c.conn.Subscribe(gonePrefix+"*", func(m *nats.Msg) { gone(siteOf(m.Subject)) })
	if err = errors.Join(err, c.requests.SetPendingLimits(-1, maxCounterBytes)); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

// siteOf reads the third token of a subject.
func siteOf(subject string) string {
	site, _ := hex.DecodeString(strings.TrimPrefix(strings.SplitN(subject, ".", 4)[2], "x")) // Only token writes it.
	return string(site)
}

// Notify sends a notice to whoever listens to the channel at a site. It may be lost.
func (c *Counter) Notify(site string, data []byte) {
	// Only the broker ever replies, to say that nobody has subscribed. It fails only once that has stopped.
	_ = c.conn.PublishRequest(noticePrefix(site)+c.channel, portSubject(site, c.channel), data)
}

// Close stops taking requests.
func (c *Counter) Close() {
	_, _ = c.requests.Unsubscribe(), c.gone.Unsubscribe() // They fail only if there is nothing left to stop.
}

// Current returns the session, which is nil while there is none, and a channel that is closed when that
// may have changed. Until the first attempt has failed, a link without a session is not down.
func (p *Peer) Current() (s *Session, down bool, changed <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.current, p.current == nil && p.state.Err != ErrNotConnected, p.changed //nolint:errorlint // A failure wraps it.
}
