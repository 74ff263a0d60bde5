package site

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/headwater/headwater/internal/broker"
)

const (
	maxKeyBytes   = 1024
	maxValueBytes = 900 << 10

	operationHeader = "KV-Operation"
	deletion        = "DEL"
	// pollEvery is how often a watch on a cluster looks for changes, whose notices may be lost.
	pollEvery = time.Second
)

var (
	// ErrConflict is the cause when a write is refused because its key is at another revision.
	ErrConflict = errors.New("the key has changed")

	bucketShape = regexp.MustCompile(`^[-a-z0-9]{1,100}$`)
	keyShape    = regexp.MustCompile(`^[-_a-zA-Z0-9]+(\.[-_a-zA-Z0-9]+)*$`)
)

// Entry is a key's value, or its deletion. Revisions count the writes to a whole bucket.
type Entry struct {
	Key      string
	Value    []byte
	Revision uint64
	Deleted  bool
}

// Bucket is a JetStream key-value bucket, of which only the leader is read. A key is words of
// letters, digits, '-' and '_', joined by '.'. A value has up to 900 KiB.
//
// In a cluster its methods ride through a change of leader, and fail after 30 seconds without a
// quorum. After an error other than ErrConflict, a write may or may not have been stored.
type Bucket struct {
	site                  *Site
	name, stream, subject string // subject is what comes before a key.
}

// Bucket opens a bucket, which it creates if need be. name is of a-z, 0-9 and '-'.
func (s *Site) Bucket(ctx context.Context, name string) (*Bucket, error) {
	if !bucketShape.MatchString(name) || strings.HasPrefix(name, leaseBucket) {
		return nil, fmt.Errorf("a bucket's name must have 1 to 100 of a-z, 0-9 and '-', and not begin with %q, unlike %q", leaseBucket, name)
	}
	b := s.newBucket(name)
	if err := b.create(ctx); err != nil {
		return nil, b.explain("open", err)
	}
	return b, nil
}

func (s *Site) newBucket(name string) *Bucket {
	return &Bucket{site: s, name: name, stream: "KV_" + name, subject: "$KV." + name + "."}
}

func (b *Bucket) notices() string { return "changed." + b.name }

func (b *Bucket) create(ctx context.Context) error {
	js := b.site.account.JetStream()
	return b.site.retry(ctx, func(ctx context.Context) error {
		if _, err := js.Stream(ctx, b.stream); !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
		config := jetstream.StreamConfig{
			Name: b.stream, Subjects: []string{b.subject + ">"}, MaxMsgsPerSubject: 1, Replicas: b.site.broker.Replicas(),
			RePublish: &jetstream.RePublish{Source: b.subject + ">", Destination: b.notices() + ".>", HeadersOnly: true},
		}
		_, err := js.CreateStream(ctx, config)
		if config.Replicas == maxCopies && broker.HasCode(err, server.JSClusterNoPeersErrF) {
			config.Replicas-- // The third copy is made when its node comes.
			_, err = js.CreateStream(ctx, config)
		}
		if errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
			return nil // Another node has just created it, with another number of copies.
		}
		return err
	})
}

// Put stores value if key is at revision, where 0 stands for absent or deleted. It returns the new
// revision.
func (b *Bucket) Put(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	written, err := b.write(ctx, key, value, expecting(revision))
	if revision != 0 || !errors.Is(err, ErrConflict) {
		return written, err
	}
	e, readErr := b.get(ctx, key)
	if readErr != nil {
		return 0, readErr
	}
	if !e.Deleted {
		return 0, err
	}
	return b.write(ctx, key, value, expecting(e.Revision))
}

// Set stores value whatever key holds, and returns the new revision.
func (b *Bucket) Set(ctx context.Context, key string, value []byte) (uint64, error) {
	return b.write(ctx, key, value, nats.Header{})
}

// Delete deletes key if it is at revision, and returns the revision of the deletion.
func (b *Bucket) Delete(ctx context.Context, key string, revision uint64) (uint64, error) {
	header := expecting(revision)
	header.Set(operationHeader, deletion)
	return b.write(ctx, key, nil, header)
}

func expecting(revision uint64) nats.Header {
	return nats.Header{jetstream.ExpectedLastSubjSeqHeader: {strconv.FormatUint(revision, 10)}}
}

func (b *Bucket) write(ctx context.Context, key string, value []byte, header nats.Header) (revision uint64, err error) {
	switch {
	case len(key) > maxKeyBytes || !keyShape.MatchString(key):
		err = fmt.Errorf("a key must be words of letters, digits, '-' and '_', joined by '.', in up to %d bytes", maxKeyBytes)
	case len(value) > maxValueBytes:
		err = fmt.Errorf("its %d bytes are more than the limit of %d", len(value), maxValueBytes)
	default:
		revision, err = b.publish(ctx, &nats.Msg{Subject: b.subject + key, Data: value, Header: header})
	}
	if err != nil {
		return 0, b.explain(fmt.Sprintf("write %.80q to", key), err)
	}
	return revision, nil
}

func (b *Bucket) publish(ctx context.Context, m *nats.Msg) (revision uint64, err error) {
	if b.site.Clustered() {
		// The leader answers a repeated attempt with the outcome of the one that was stored.
		m.Header.Set(jetstream.MsgIDHeader, rand.Text())
	}
	err = b.site.retry(ctx, func(ctx context.Context) error {
		ack, err := b.site.account.JetStream().PublishMsg(ctx, m, jetstream.WithRetryAttempts(0))
		if err == nil {
			revision = ack.Sequence
		}
		return err
	})
	if broker.HasCode(err, server.JSStreamWrongLastSequenceErrF) {
		return 0, ErrConflict
	}
	if err != nil {
		return 0, err
	}
	b.site.account.Reached(b.stream, revision)
	return revision, nil
}

// Last returns the latest revision, or 0 if nothing has been written.
func (b *Bucket) Last(ctx context.Context) (uint64, error) {
	e, err := b.get(ctx, ">")
	return e.Revision, err
}

// get returns the latest entry whose key matches pattern, or the zero Entry.
func (b *Bucket) get(ctx context.Context, pattern string) (Entry, error) {
	return b.read(ctx, server.JSApiMsgGetRequest{LastFor: b.subject + pattern})
}

func (b *Bucket) read(ctx context.Context, request server.JSApiMsgGetRequest) (Entry, error) {
	body, _ := json.Marshal(request)
	var reply struct {
		Error   *jetstream.APIError
		Message server.StoredMsg
	}
	err := b.site.retry(ctx, func(ctx context.Context) error {
		m, err := b.site.account.Conn().RequestWithContext(ctx, fmt.Sprintf(server.JSApiMsgGetT, b.stream), body)
		if err != nil {
			return err
		}
		reply.Error = nil
		if err := json.Unmarshal(m.Data, &reply); err != nil || reply.Error == nil {
			return err
		}
		return reply.Error
	})
	if broker.HasCode(err, server.JSNoMessageFoundErr) {
		return Entry{}, nil
	}
	if err != nil {
		return Entry{}, b.explain("read", err)
	}
	m := reply.Message
	deleted := bytes.Contains(m.Header, []byte(operationHeader+": "+deletion))
	return Entry{Key: strings.TrimPrefix(m.Subject, b.subject), Value: m.Data, Revision: m.Sequence, Deleted: deleted}, nil
}

// Watch calls each with every key's latest entry and then with the changes, in order of revision,
// until ctx ends or the site closes. An entry that is replaced before it is read is skipped.
//
// reached is called whenever the entries given so far are the whole bucket as it was at revision:
// once the first entries are through, and after each change or run of changes.
func (b *Bucket) Watch(ctx context.Context, each func(Entry), reached func(revision uint64)) {
	ctx, cancel := b.site.untilClose(ctx)
	defer cancel()
	changed := make(chan struct{}, 1)
	sub, err := b.site.account.Conn().Subscribe(b.notices()+".>", func(*nats.Msg) { signal(changed) })
	if err != nil {
		return // The broker has stopped.
	}
	defer func() { _ = sub.Unsubscribe() }()

	var given uint64
	for whole := false; ctx.Err() == nil; {
		e, err := b.read(ctx, server.JSApiMsgGetRequest{Seq: given + 1, NextFor: b.subject + ">"})
		if err != nil {
			sleep(ctx, retryPause)
			continue
		}
		if e.Revision != 0 {
			each(e)
			// What replaced a skipped entry is still to come.
			if whole, given = whole && e.Revision == given+1, e.Revision; whole {
				reached(given)
			}
			continue
		}
		if !whole {
			whole = true
			reached(given)
		}
		var poll <-chan time.Time
		if b.site.Clustered() {
			poll = time.After(pollEvery)
		}
		await(ctx, changed, poll)
	}
}

func (b *Bucket) explain(verb string, err error) error {
	return fmt.Errorf("site %s: cannot %s bucket %s: %w", b.site.config.Site, verb, b.name, err)
}
