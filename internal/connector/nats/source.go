package nats

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/connector/message"
	"github.com/headwater/headwater/internal/format"
)

const (
	// gatherTime is how long a block waits for messages that the server is known to have.
	gatherTime = 5 * time.Millisecond
	// levelTime is how long after it last waited for the server a split counts as level with it. What
	// a filter skips meanwhile did not match, unless it was removed almost as soon as it came.
	levelTime = time.Second
)

// source is a stream.
type source struct {
	table      connector.Table
	endpoint   *endpoint
	decoder    *message.Decoder
	stream     string
	filters    []string
	start, end bound
	bounded    bool
	beat       time.Duration
}

func newSource(table connector.Table, columns format.Columns) connector.Source {
	options := table.Options
	s := &source{table: table, endpoint: readEndpoint(table), beat: heartbeat}
	s.stream, s.endpoint.domain = readStream(options)
	s.filters = readSubjects(options)
	s.start, s.end, s.bounded = readBound(options, startKey), readBound(options, endKey), options.Has(endKey)
	if s.bounded {
		s.beat = quickBeat
	}
	s.decoder = message.NewDecoder(table, columns, streamMessages)
	return s
}

func (s *source) Live() bool { return !s.bounded }

// Open does not connect, so that a task starts while its server is down.
func (s *source) Open() ([]connector.Split, error) {
	return []connector.Split{&split{source: s, name: "jetstream:" + s.stream}}, nil
}

func (s *source) NewBlock() connector.Block { return s.decoder.NewBlock() }

// split is all of a source, as a stream has one order.
type split struct {
	*source
	position
	name    string
	shown   position // What Read last returned.
	notices []string // Those that it has yet to.

	cursor     *cursor // Nil unless it is connected.
	pending    uint64  // What the server had beyond the last delivery.
	levelAt    time.Time
	renumbered bool // Whether the number of the last message read is now that of another.
	message    connector.Message

	emptyAt atomic.Pointer[time.Time] // When the server last had no more for it, or nil if it may have.
}

// Lagging implements connector.Lagger. It holds from when a heartbeat is overdue.
func (s *split) Lagging() bool {
	at := s.emptyAt.Load()
	return at == nil || time.Since(*at) > heartbeat+levelTime
}

func (s *split) Name() string { return s.name }
func (*split) Size() int64    { return -1 }

func (s *split) Resume(data []byte) error {
	p, ok := decodePosition(data)
	if !ok {
		return fmt.Errorf("cannot resume %s: its checkpoint is damaged or from a later release; start afresh with an empty data directory", s.name)
	}
	if s.position, s.shown = p, p; !s.bounded {
		s.stop = 0
	}
	return nil
}

// Read also returns with no message when the position has changed, as it does once the start is fixed.
func (s *split) Read(ctx context.Context, into connector.Block) (connector.Extent, error) {
	b := into.(*message.Block)
	b.Reset(s.name)
	var arrived time.Time
	attempt := func() (err error) {
		if s.cursor == nil {
			if err = s.attach(ctx); err != nil || s.shown.next == 0 {
				return err
			}
		}
		arrived, err = s.fill(ctx, b)
		if s.emptyAt.Store(nil); err == nil && s.pending == 0 {
			s.emptyAt.Store(new(arrived))
		} else if err != nil && ctx.Err() == nil {
			b.Reset(s.name)
			err = s.cursor.fail(err)
			s.cursor = nil
		}
		return err
	}
	for s.position == s.shown && len(s.notices) == 0 {
		if ctx.Err() != nil {
			return connector.Extent{}, ctx.Err()
		}
		if s.passed(s.next) {
			return connector.Extent{}, io.EOF
		}
		if err := s.table.Health.Retry(ctx, attempt); ctx.Err() != nil && err != nil {
			return connector.Extent{}, ctx.Err()
		} else if err != nil {
			return connector.Extent{}, fmt.Errorf("cannot read table %q: %w", s.table.Name, err)
		}
	}
	if arrived.IsZero() {
		arrived = time.Now()
	}
	e := connector.Extent{Position: s.encode(), Arrived: arrived, Notice: strings.Join(s.notices, "; "), Quiet: b.Len() == 0 && !s.Lagging()}
	e.Lag = connector.Lag{Taken: int64(b.Len()), Left: int64(s.pending)}
	s.shown, s.notices = s.position, nil
	return e, nil
}

// passed reports whether a sequence number is past the table's end.
func (p position) passed(sequence uint64) bool { return p.stop > 0 && sequence >= p.stop }

// attach connects, and makes a consumer. That starts with the last message read, to see if it is
// still the same.
func (s *split) attach(ctx context.Context) (err error) {
	session, err := s.endpoint.open(ctx)
	if err != nil {
		return err
	}
	defer session.within(ctx)()
	defer func() {
		if err != nil {
			err = session.fail(err)
		}
	}()
	stream, err := session.describe(s.stream)
	if err != nil {
		return err
	}
	if err := s.check(stream.Config); err != nil {
		return connector.Final(err)
	}
	p, notice, err := s.settle(session, stream)
	if err != nil {
		return err
	}
	if s.position, s.renumbered = p, false; notice != "" {
		s.notices = append(s.notices, notice)
	}
	config := jetstream.ConsumerConfig{DeliverPolicy: jetstream.DeliverByStartSequencePolicy, OptStartSeq: p.next, FilterSubjects: s.filters}
	if p.last > 0 {
		config.OptStartSeq = p.last
	}
	s.cursor, err = session.newCursor(stream, config)
	s.pending, s.levelAt = 1, time.Time{}
	return err
}

// check refuses a stream that the table cannot read as it should.
func (s *source) check(stream jetstream.StreamConfig) error {
	if stream.Retention != jetstream.LimitsPolicy {
		return fmt.Errorf("stream %s has %s retention, so its messages go once they are read, and a restart could not read them again; "+
			"read a stream with limits retention that has this one as its source", s.stream, strings.ToLower(stream.Retention.String()))
	}
	if stream.Mirror != nil || len(stream.Sources) > 0 || stream.SubjectTransform != nil { // It may hold any subject.
		return nil
	}
	for _, filter := range s.filters {
		if !slices.ContainsFunc(stream.Subjects, func(subject string) bool { return server.SubjectsCollide(subject, filter) }) {
			return fmt.Errorf("'%s' has %q, which matches none of the subjects of stream %s: %s", subjectKey, filter, s.stream, strings.Join(stream.Subjects, ", "))
		}
	}
	return nil
}

// span is the sequence numbers from the first up to, and not including, the second.
type span [2]uint64

// fill waits for a delivery, and takes those that follow at once. The split moves only if it succeeds.
func (s *split) fill(ctx context.Context, b *message.Block) (arrived time.Time, _ error) {
	c, p := s.cursor, s.position
	var skipped []span
	for !b.Full() && !p.passed(p.next) {
		level, patience := s.pending == 0 && c.waiting(), time.Duration(0)
		if arrived.IsZero() {
			patience = 3 * heartbeat
		} else if s.pending > 0 {
			patience = gatherTime - time.Since(arrived)
		}
		d, err := c.next(ctx, patience)
		if errors.Is(err, errQuiet) && !arrived.IsZero() {
			break
		} else if err != nil {
			return arrived, err
		}
		if arrived.IsZero() {
			if arrived, c.beat = time.Now(), s.beat; level {
				s.levelAt = arrived
			}
		}
		if s.pending = d.pending; d.msg != nil && d.sequence == p.last && d.time.UnixNano() != p.lastTime {
			s.renumbered = true
			return arrived, fmt.Errorf("stream %s has changed", s.stream)
		}
		if d.sequence < p.next {
			continue
		}
		before := d.sequence
		if d.msg == nil {
			before++
		}
		if p.passed(before) {
			before, d.msg = p.stop, nil
		}
		if before > p.next && (s.filters == nil || arrived.Sub(s.levelAt) > levelTime) {
			skipped = append(skipped, span{p.next, before})
		}
		if p.next = before; d.msg != nil {
			receive(&s.message, d.msg, d.time)
			s.message.Number = int64(d.sequence)
			b.Add(&s.message)
			p.next, p.last, p.lastTime = d.sequence+1, d.sequence, d.time.UnixNano()
		}
	}
	if err := s.account(ctx, skipped); err != nil {
		return arrived, err
	}
	s.position = p
	return arrived, nil
}

// account gives notice of skipped messages that have gone from the stream's start. Those that it
// still surrounds did not match, or were deleted one by one.
func (s *split) account(ctx context.Context, skipped []span) error {
	if len(skipped) == 0 {
		return nil
	}
	defer s.cursor.within(ctx)()
	stream, err := s.cursor.describe(s.stream)
	if err != nil {
		return err
	}
	var count, last uint64
	for _, gap := range skipped {
		if end := min(gap[1], stream.State.FirstSeq); end > gap[0] {
			count, last = count+end-gap[0], end-1
		}
	}
	if count == 0 {
		return nil
	}
	lost := "they are lost"
	if s.filters != nil {
		lost = "any that matched its 'subject' are lost"
	}
	s.notices = append(s.notices, fmt.Sprintf("stream %s dropped %d of its messages, from sequence %d to %d, before table %q had read them; %s",
		s.stream, count, skipped[0][0], last, s.table.Name, lost))
	return nil
}

func (s *split) Close() error {
	if c := s.cursor; c != nil {
		c.release()
		c.close()
	}
	return nil
}
