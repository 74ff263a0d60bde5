package kafka

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	// fetchBytes bounds one answer of a broker, but for its first batch.
	fetchBytes = 4 << 20
	// A partition is fetched while it has less than its share of aheadBytes queued, and one answer
	// brings it as much again, or one batch.
	aheadBytes    = 16 << 20
	minShareBytes = 4 << 10
	maxShareBytes = 1 << 20

	// A broker holds a fetch for longWait until there are records. It answers one at a time, so the
	// wait is short if a partition was left out that may soon be wanted.
	longWait  = 500 * time.Millisecond
	shortWait = 25 * time.Millisecond
	// roomWait is how long such a partition is given to make room, before only quiet ones are fetched.
	roomWait = 10 * time.Millisecond
	// quietFor is how long a broker's word holds that a partition has no more.
	quietFor = 4 * longWait
)

// placement is a partition's state in fetching. The fetcher of its leader changes it, or the steward
// while it has none.
type placement struct {
	leader      int32
	leaderEpoch int32
	asks        position // Where the next fetch starts.
	caughtUp    bool     // Whether the last answer had all that may be read.
	batchBytes  int      // The size of its largest batch in the last answer.
	served      time.Time

	failures   int
	retryAt    time.Time
	outOfRange bool
	missedAt   time.Time // Since when the brokers have not known it.
}

// fetchFrom fetches the partitions that one broker leads.
func (s *source) fetchFrom(broker int32, wake chan struct{}) {
	for patient := true; s.ctx.Err() == nil; {
		request, asked, stalled := s.prepare(broker)
		var timeout <-chan time.Time
		switch {
		case len(asked) == 0:
		case stalled && patient:
			timeout = time.After(roomWait)
		default:
			s.fetch(broker, request, asked)
			patient = true
			continue
		}
		select {
		case <-wake:
		case <-timeout:
		case <-s.ctx.Done():
		}
		patient = len(asked) == 0
	}
}

// prepare returns a request for the partitions that have room. stalled says that those have caught
// up, and that another has no room.
func (s *source) prepare(broker int32) (request *kmsg.FetchRequest, asked []*partition, stalled bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	select {
	case <-s.fetchers[broker]: // What it tells of is seen below.
	default:
	}
	share := min(max(aheadBytes/max(len(s.parts), 1), minShareBytes), maxShareBytes)
	leftOut, behind := false, false
	for _, p := range s.active {
		switch {
		case p.leader != broker || p.asks.ended():
		case p.queued >= share:
			leftOut = true
		default:
			asked, behind = append(asked, p), behind || !p.caughtUp
		}
	}
	// A broker fills its answer from the front.
	slices.SortStableFunc(asked, func(a, b *partition) int { return a.served.Compare(b.served) })
	request = kmsg.NewPtrFetchRequest()
	request.MinBytes, request.MaxBytes, request.IsolationLevel = 1, fetchBytes, s.isolation
	if request.MaxWaitMillis = int32(longWait.Milliseconds()); leftOut || behind {
		request.MaxWaitMillis = int32(shortWait.Milliseconds())
	}
	byTopic(asked, func(p *partition) string { return p.topic }, func(name string, run []*partition) {
		topic := kmsg.FetchRequestTopic{Topic: name, TopicID: run[0].asks.id}
		for _, p := range run {
			part := kmsg.NewFetchRequestTopicPartition()
			part.Partition, part.FetchOffset, part.CurrentLeaderEpoch = p.number, p.asks.next, p.leaderEpoch
			if part.PartitionMaxBytes = int32(max(share, p.batchBytes)); p.asks.id != topic.TopicID { // It has been made anew.
				request.Topics, topic = append(request.Topics, topic), kmsg.FetchRequestTopic{Topic: name, TopicID: p.asks.id}
			}
			topic.Partitions = append(topic.Partitions, part)
		}
		request.Topics = append(request.Topics, topic)
	})
	return request, asked, leftOut && !behind
}

// fetchByName is a request for topics that have no ID.
type fetchByName struct{ *kmsg.FetchRequest }

func (fetchByName) MaxVersion() int16 { return 12 }

func (s *source) fetch(broker int32, request *kmsg.FetchRequest, asked []*partition) {
	var sent kmsg.Request = request
	if slices.ContainsFunc(request.Topics, func(t kmsg.FetchRequestTopic) bool { return t.TopicID == topicID{} }) {
		sent = fetchByName{request}
	}
	type key struct {
		address
		id topicID
	}
	answers := map[key]*kmsg.FetchResponseTopicPartition{}
	answer, err := s.client.Broker(int(broker)).Request(s.ctx, sent)
	response, _ := answer.(*kmsg.FetchResponse)
	if err == nil {
		err = refusal(response.ErrorCode, fmt.Sprint("broker ", broker))
		for _, t := range response.Topics {
			for i, p := range t.Partitions {
				t.Partitions[i].RecordBatches = bytes.Clone(p.RecordBatches) // One that waits must not keep the whole answer.
				answers[key{address{t.Topic, p.Partition}, t.TopicID}] = &t.Partitions[i]
			}
		}
	}
	if s.ctx.Err() != nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	now, mended := time.Now(), false
	for _, p := range asked {
		a := cmp.Or(answers[key{address: p.address}], answers[key{address{number: p.number}, p.asks.id}])
		switch {
		case err != nil:
			p.fail(err)
		case a == nil: // The answer was full.
		case a.ErrorCode != 0:
			p.outOfRange = a.ErrorCode == kerr.OffsetOutOfRange.Code
			p.fail(refusal(a.ErrorCode, p.name))
		default:
			mended = mended || p.trouble != nil
			p.receive(a, &now)
		}
	}
	if mended {
		s.report()
	}
}

// receive queues the whole batches of an answer. It needs the lock.
func (p *partition) receive(a *kmsg.FetchResponseTopicPartition, now *time.Time) {
	from, length := p.asks, 0
	for largest := 0; length < len(a.RecordBatches); {
		h, whole := parseHeader(a.RecordBatches[length:])
		if largest = max(largest, h.size); h.size < 0 && length == 0 {
			p.abort(fmt.Errorf("%s is damaged at offset %d: a batch has no possible size", p.name, p.asks.next))
		}
		if p.batchBytes = largest; !whole {
			break
		}
		p.asks, length = p.asks.past(h), length+h.size
	}
	if p.asks != from {
		p.served = *now
		p.hand(piece{from: from, batches: a.RecordBatches[:length], aborted: a.AbortedTransactions})
	}
	readable := a.HighWatermark
	if p.isolation == readCommitted && a.LastStableOffset >= 0 {
		readable = a.LastStableOffset
	}
	p.readable.Store(readable)
	p.trouble, p.failures, p.caughtUp = nil, 0, p.asks.next >= readable
	if p.asks.next >= a.HighWatermark { // Otherwise there are more, if only in an open transaction.
		p.quietAt.Store(now)
	} else {
		p.quietAt.Store(nil)
	}
}

// Lagging keeps a slow or silent broker from making the partition idle.
func (p *partition) Lagging() bool {
	at := p.quietAt.Load()
	return at == nil || time.Since(*at) > quietFor
}
