package broker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// LogPrefix begins the name of a checkpoint log, which holds positions in other streams.
	LogPrefix    = "log-"
	bucketPrefix = "KV_"
	leasePrefix  = bucketPrefix + "lease"

	// holdSubject tells a cluster's other nodes that a dump begins, or with no data that it is over.
	holdSubject = "store.hold"
	// maxHold bounds for how long a dump that is slow, or whose node has died, keeps trims off.
	maxHold = 5 * time.Minute
)

// Dump writes all streams and buckets, except buckets named lease*, for Load. It runs beside
// writers. Checkpoint logs are taken first, and trims do nothing for up to five minutes meanwhile,
// so each other stream holds the position that a checkpoint has in it.
func (b *Broker) Dump(ctx context.Context, w io.Writer) error {
	a, err := b.WithContext(ctx).Local()
	if err != nil {
		return err
	}
	b.dumping.Lock()
	defer b.dumping.Unlock()
	a.announceHold(true)
	defer a.announceHold(false)
	names, err := a.Streams(ctx)
	if err != nil {
		return err
	}
	isLog := func(name string) bool { return strings.HasPrefix(name, LogPrefix) }
	logs := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !isLog(name) })
	others := slices.DeleteFunc(names, func(name string) bool { return isLog(name) || strings.HasPrefix(name, leasePrefix) })
	out := newDumpWriter(w)
	for _, name := range append(logs, others...) {
		s := &Stream{account: a, name: name}
		if err := s.dump(out); err != nil {
			return s.explain("dump", err)
		}
	}
	return a.explain("cannot dump the store", out.end())
}

func (s *Stream) dump(w *dumpWriter) error {
	info, err := s.info()
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	if err := w.head(dumpHead{info.Config, info.State.FirstSeq, info.State.LastSeq}); err != nil {
		return err
	}
	for next := info.State.FirstSeq; info.State.Msgs > 0 && next <= info.State.LastSeq; {
		skipped, err := s.dumpRange(w, next, info.State.LastSeq)
		next = info.State.LastSeq + 1
		if err == nil && skipped {
			// A message that is gone may have made way for a later one: a key's value, or a base.
			var later *server.StreamInfo
			if later, err = s.info(); err == nil {
				info = later
			}
		}
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			break // It has been deleted, so nobody needs the rest.
		} else if err != nil {
			return err
		}
	}
	return w.foot(info.State.FirstSeq)
}

// dumpRange writes the messages from first to last, and reports whether any was not there.
func (s *Stream) dumpRange(w *dumpWriter, first, last uint64) (skipped bool, err error) {
	for next := first; next <= last; {
		var reply server.JSApiMsgGetResponse
		err := s.account.retry(func(ctx context.Context) error {
			request := server.JSApiMsgGetRequest{Seq: next, NextFor: ">"}
			return s.doubt(s.account.call(ctx, fmt.Sprintf(server.JSApiMsgGetT, s.name), request, &reply))
		})
		m := reply.Message
		if errors.Is(err, jetstream.ErrMsgNotFound) || err == nil && m.Sequence > last {
			return true, nil
		} else if err != nil {
			return false, err
		}
		if err := w.message(dumpMessage{m.Sequence, m.Time.UnixNano(), m.Subject, m.Header, m.Data}); err != nil {
			return false, err
		}
		skipped, next = skipped || m.Sequence > next, m.Sequence+1
	}
	return skipped, nil
}

// announceHold turns trims off or on again. A node that misses it only makes the dump less tidy.
func (a *Account) announceHold(held bool) {
	a.broker.hold(held)
	var data []byte
	if held {
		data = []byte{1}
	}
	_ = a.conn.Publish(holdSubject, data)
}

func (b *Broker) followHolds(conn *nats.Conn) error {
	_, err := conn.Subscribe(holdSubject, func(m *nats.Msg) { b.hold(len(m.Data) > 0) })
	return err
}

func (b *Broker) hold(held bool) {
	if !held {
		b.heldSince.Store(nil)
		return
	}
	b.heldSince.Store(new(time.Now()))
}

func (b *Broker) isHeld() bool {
	since := b.heldSince.Load()
	return since != nil && time.Since(*since) < maxHold
}
