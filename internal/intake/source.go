package intake

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/connector/message"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/format"
	"github.com/headwater/headwater/internal/secret"
)

const (
	limitKey     = "intake.max-size"
	defaultLimit = 1 << 30
	leastLimit   = 64 << 10
)

// Feed is a table's feed, ready for Log.Collect.
type Feed struct {
	connector.Feed
	Table, Connector string
	Limit            int64
	Health           *connector.Health // The one that the feed was given.
}

func newFeed(c connector.Connector, table connector.Table) *Feed {
	table.Health = &connector.Health{}
	f := &Feed{Feed: c.NewFeed(table), Table: table.Name, Connector: c.Name, Health: table.Health}
	if f.Limit = table.Options.Size(limitKey, defaultLimit); f.Limit < leastLimit {
		table.Options.Fail(limitKey, "is too small", "give at least '64 kb'")
	}
	return f
}

// Source reads the log of a feed, as one split that is named after its connector.
type Source struct {
	Feed *Feed
	// Attach must be set before Open. It is called when the split is first used.
	Attach func() Reader

	table   connector.Table
	decoder *message.Decoder
}

// Readable gives a connector that has a NewFeed the NewSource that makes a *Source.
func Readable(c connector.Connector) connector.Connector {
	if c.NewFeed != nil {
		c.NewSource = func(table connector.Table, columns format.Columns) connector.Source {
			feed := newFeed(c, table)
			return &Source{Feed: feed, table: table, decoder: message.NewDecoder(table, columns, feed.Messages())}
		}
	}
	return c
}

// Live implements connector.Source.
func (*Source) Live() bool { return true }

// NewBlock implements connector.Source.
func (s *Source) NewBlock() connector.Block { return &block{Block: s.decoder.NewBlock()} }

// Open implements connector.Source.
func (s *Source) Open() ([]connector.Split, error) {
	if s.Attach == nil {
		return nil, diag.Errorf(s.table.Pos, "table %q never ends, as its connector is %s, so it cannot be reference data", s.table.Name, s.Feed.Connector).
			WithHint("set 'lookup.enabled' = 'false' to join it as a stream")
	}
	return []connector.Split{&split{Source: s}}, nil
}

type block struct {
	*message.Block
	position []byte
}

type split struct {
	*Source
	attaching sync.Once
	attached  Reader

	at      Position
	trouble string

	record  *record // The one that is partly read, or nil.
	rest    codec.Reader
	number  int64 // Of the message before rest.
	message connector.Message
}

func (s *split) Name() string { return s.Feed.Connector }
func (*split) Size() int64    { return -1 }

func (s *split) Resume(position []byte) (err error) {
	s.at, err = parsePosition(position)
	return err
}

func (s *split) reader() Reader {
	s.attaching.Do(func() { s.attached = s.Attach() })
	return s.attached
}

func (s *split) Committed(position []byte) { s.reader().Release(position) }

func (s *split) Close() error {
	if s.attached != nil {
		s.attached.Close()
	}
	return nil
}

func (s *split) Read(ctx context.Context, into connector.Block) (e connector.Extent, err error) {
	b := into.(*block)
	for b.Reset(s.Name()); e.Notice == ""; {
		if s.record == nil {
			if e.Notice, err = s.next(ctx, b.Len() > 0); err != nil && b.Len() == 0 {
				return e, err
			} else if s.record == nil {
				break // The next Read gets any error again.
			}
		}
		if b.Full() {
			e.Lag.Left = 1
			break
		}
		if b.Len() > 0 && s.number != s.at.messages {
			break // The log has lost messages, and the numbers of a block must be close.
		}
		if b.Len() == 0 {
			if e.Arrived = time.Now(); s.record.arrived != 0 {
				e.Arrived = time.Unix(0, s.record.arrived)
			}
		}
		if e.Lag.Last = (time.Time{}); s.record.arrived != 0 {
			e.Lag.Last = time.Unix(0, s.record.arrived)
		}
		if err := s.fill(b); err != nil {
			return e, err
		}
	}
	b.position = s.at.appendTo(b.position[:0])
	e.Position = b.position
	return e, nil
}

// next takes the next record, unless it is prompt and there is none.
func (s *split) next(ctx context.Context, prompt bool) (notice string, err error) {
	for {
		q, asking := Query{After: s.at, Prompt: prompt, Stopping: connector.Stopping(ctx), Trouble: s.trouble}, ctx
		if q.Stopping {
			asking = context.WithoutCancel(ctx)
		} else if ctx.Err() != nil {
			return "", ctx.Err()
		}
		reply, err := s.reader().Next(asking, q)
		switch {
		case errors.Is(err, context.Canceled) && asking.Err() != nil:
			continue
		case err != nil:
			return "", s.blame(err)
		case reply.stopped:
			return "", connector.ErrStopped
		}
		if s.trouble = reply.Trouble; s.trouble == "" {
			s.table.Health.Report(nil)
		} else {
			s.table.Health.Report(errors.New(s.trouble))
		}
		if reply.record != nil {
			s.begin(reply.record, reply.skip)
		}
		if reply.notice != "" {
			return fmt.Sprintf("table %q: %s", s.table.Name, reply.notice), nil
		}
		if prompt || reply.record != nil {
			return "", nil
		}
	}
}

func (s *split) blame(err error) error {
	if mistake, ok := errors.AsType[*diag.Error](err); ok && mistake.Pos.Source != nil {
		return err
	}
	return fmt.Errorf("table %q: %w", s.table.Name, err)
}

// begin starts on a record, after so many of its messages.
func (s *split) begin(r *record, skip int64) {
	s.record, s.rest, s.number = r, *codec.NewReader(r.data), r.end.messages-r.count+skip
	for ; skip > 0 && s.rest.Err() == nil; skip-- {
		message.Read(&s.rest, &s.message)
	}
}

// fill moves messages from the record to b.
func (s *split) fill(b *block) error {
	end := s.record.end
	for s.number < end.messages && !b.Full() {
		if message.Read(&s.rest, &s.message); s.rest.Err() != nil {
			return s.blame(fmt.Errorf("cannot read the intake log: %w", s.rest.Err()))
		}
		s.number++
		s.message.Number = s.number
		b.Add(&s.message)
	}
	if s.number < end.messages {
		end.tally = tally{s.number, end.bytes - int64(len(s.record.data))}
	} else {
		s.record, s.rest, s.message.Payload = nil, codec.Reader{}, nil
	}
	s.at = end
	return nil
}

// explain returns an error's text with its hint.
func explain(err error) string {
	if mistake, ok := errors.AsType[*diag.Error](err); ok && mistake.Hint != "" {
		return secret.Hide(err.Error() + "; " + mistake.Hint)
	}
	return secret.Hide(err.Error())
}
