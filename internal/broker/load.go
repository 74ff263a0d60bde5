package broker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/s2"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats-server/v2/server/archive"
	"github.com/nats-io/nats.go"
)

// restoreChunkBytes is small, as the server syncs each message and gives a chunk five seconds.
const restoreChunkBytes = 16 << 10

// Load makes the streams of a Dump, with their numbers, in a store that nobody uses yet. It replaces
// streams of the same names, so it may be repeated after an error or a crash. In a cluster each
// stream is then at one node, and is copied in the background: ReplicaEnds tells how far.
func (b *Broker) Load(ctx context.Context, r io.Reader) error {
	a, err := b.WithContext(ctx).Local()
	if err != nil {
		return err
	}
	begun := false
	err = readDump(r, func(head dumpHead, r *dumpReader) error {
		s := &Stream{account: a, name: head.Config.Name}
		begun = true
		if err := a.DeleteStream(ctx, s.name); err != nil {
			return err
		}
		return s.explain("load", s.load(head, r))
	})
	if begun && b.clustered() {
		err = cmp.Or(err, b.forgetRestores(ctx))
	}
	return err
}

// forgetRestores has the cluster choose a new leader, which compacts the log of assignments. A wiped
// node that replayed a restore from that log would wait for its data, and then panic.
func (b *Broker) forgetRestores(ctx context.Context) error {
	system, err := b.WithContext(ctx).system()
	if err != nil {
		return err
	}
	err = system.retry(func(ctx context.Context) error { return system.call(ctx, server.JSApiLeaderStepDown, struct{}{}, nil) })
	if err != nil {
		return system.explain("cannot finish loading the store", err)
	}
	return b.Ready(ctx)
}

// load goes through the server's restore API, which alone can leave gaps between numbers.
func (s *Stream) load(head dumpHead, r *dumpReader) error {
	subject, err := s.beginRestore(head.Config)
	if err != nil {
		return err
	}
	chunks := chunkWriter{s.account, subject}
	first, err := writeArchive(chunks, head, r)
	// An empty chunk ends the restore, also one that has failed.
	if ending := chunks.send(nil); err == nil {
		err = ending
	}
	if err == nil && first > head.First {
		err = s.purgeBefore(first)
	}
	return err
}

func (s *Stream) beginRestore(config server.StreamConfig) (subject string, err error) {
	b := s.account.broker
	config.Replicas, config.Storage = b.Replicas(), server.MemoryStorage
	config.AllowDirect = !b.clustered() && !strings.HasPrefix(s.name, bucketPrefix)
	if b.durable() {
		config.Storage = server.FileStorage
	}
	var reply server.JSApiStreamRestoreResponse
	err = s.account.retry(func(context.Context) error {
		// A request that is repeated would meet its own restore, so it gets time.
		return s.account.try(patience, func(ctx context.Context) error {
			request := server.JSApiStreamRestoreRequest{Config: config}
			err := s.account.call(ctx, fmt.Sprintf(server.JSApiStreamRestoreT, s.name), request, &reply)
			if config.Replicas == maxReplicas && HasCode(err, server.JSClusterNoPeersErrF) {
				config.Replicas-- // As in create.
			}
			return err
		})
	})
	return reply.DeliverSubject, err
}

// writeArchive turns a stream of a dump into the server's own format, and returns its foot.
func writeArchive(w io.Writer, head dumpHead, r *dumpReader) (first uint64, err error) {
	packed := s2.NewWriter(w, s2.WriterConcurrency(1), s2.WriterUncompressed(), s2.WriterBlockSize(restoreChunkBytes))
	out := archive.NewWriter(packed)
	add := func(m dumpMessage) error {
		err := out.WriteHeader(&archive.Header{
			Name: m.subject, Timestamp: m.unixNano, Sequence: m.seq, HeaderSize: int64(len(m.header)), PayloadSize: int64(len(m.data)),
		})
		if err == nil {
			_, err = out.Write(slices.Concat(m.header, m.data))
		}
		return err
	}
	state, err := json.Marshal(server.StreamState{FirstSeq: head.First, LastSeq: head.Last})
	if err == nil {
		err = add(dumpMessage{subject: "state.json", data: state})
	}
	if err == nil {
		first, err = r.messages(add)
	}
	if err != nil {
		return 0, err
	}
	return first, errors.Join(add(dumpMessage{}), out.Close(), packed.Close()) // An empty entry ends it.
}

type chunkWriter struct {
	account *Account
	subject string
}

func (w chunkWriter) Write(chunk []byte) (int, error) {
	if len(chunk) == 0 {
		return 0, nil
	}
	return len(chunk), w.send(chunk)
}

func (w chunkWriter) send(chunk []byte) error {
	return w.account.try(patience, func(ctx context.Context) error {
		m, err := w.account.conn.RequestWithContext(ctx, w.subject, chunk)
		for errors.Is(err, nats.ErrNoResponders) && w.account.broker.clustered() {
			// Another node's answer can outrun its subscription. Nothing has been delivered.
			time.Sleep(firstPause)
			m, err = w.account.conn.RequestWithContext(ctx, w.subject, chunk)
		}
		if err != nil || len(m.Data) == 0 {
			return err
		}
		return refusalIn(m.Data)
	})
}
