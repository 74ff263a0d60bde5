package broker

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
)

const maxStreamNameBytes = 200 // It must fit a file name.

// OpenStream opens the stream, which it creates if need be. name is of a-z, 0-9 and '-'.
func (a *Account) OpenStream(name string) (*Stream, error) {
	return a.open(jetstream.StreamConfig{Name: name})
}

// OpenRing is OpenStream for a stream that drops its oldest messages beyond maxBytes. The limit
// with which it was created stays.
func (a *Account) OpenRing(name string, maxBytes int64) (*Stream, error) {
	return a.open(jetstream.StreamConfig{Name: name, MaxBytes: maxBytes, Discard: jetstream.DiscardOld})
}

func checkName(name string) error {
	if name == "" || len(name) > maxStreamNameBytes || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return fmt.Errorf("a stream's name must have 1 to %d of a-z, 0-9 and '-', unlike %q", maxStreamNameBytes, name)
	}
	return nil
}

// isFolderName reports whether name may be that of a stream or of a bucket's stream.
func isFolderName(name string) bool {
	return filepath.IsLocal(name) && !strings.ContainsAny(name, "./\\*> \t\r\n")
}

// open never updates a stream's configuration, since the server does not do that atomically.
func (a *Account) open(config jetstream.StreamConfig) (*Stream, error) {
	if err := checkName(config.Name); err != nil {
		return nil, err
	}
	config.Subjects = []string{config.Name}
	s := &Stream{account: a, name: config.Name, marks: a.broker.marksOf(config.Name)}
	err := a.retry(func(ctx context.Context) (err error) {
		if s.handle, err = a.js.Stream(ctx, s.name); errors.Is(err, jetstream.ErrStreamNotFound) {
			s.handle, err = a.create(ctx, config)
		}
		return err
	})
	if err == nil {
		err = s.checkMarks(s.handle.CachedInfo())
	}
	if err != nil {
		return nil, s.explain("open", err)
	}
	return s, nil
}

// checkMarks fails if the stream has lost its newest messages. With Salvage, Start has seen to that.
func (s *Stream) checkMarks(info *jetstream.StreamInfo) error {
	reached, err := s.marks.reached.get()
	if err != nil {
		return err
	}
	if !s.account.Salvaging() {
		// Another user of the stream may have appended since info, but before the mark was read.
		if reached > info.State.LastSeq {
			if now, err := s.info(); err != nil || reached <= now.State.LastSeq {
				return err
			}
			return fmt.Errorf("it ends at message %d but had reached %d, so %w", info.State.LastSeq, reached, ErrDamaged)
		}
		return nil
	}
	cut, errCut := s.marks.cut.get()
	s.cut.Store(cut > 0)
	first, err := s.marks.first.get()
	if err == nil && first == 0 && info.Config.MaxBytes <= 0 {
		err = s.marks.first.set(max(info.State.FirstSeq, 1))
	}
	return errors.Join(err, errCut)
}

// create makes one attempt to create a stream, stored as suits this broker.
func (a *Account) create(ctx context.Context, config jetstream.StreamConfig) (jetstream.Stream, error) {
	b := a.broker
	// A direct read is faster, but any replica may answer it, however far behind.
	config.AllowDirect, config.Replicas, config.Storage = !b.clustered(), b.Replicas(), jetstream.MemoryStorage
	if b.durable() {
		config.Storage = jetstream.FileStorage
	}
	if err := a.forgetTornCreation(config.Name); err != nil {
		return nil, err
	}
	handle, err := a.js.CreateStream(ctx, config)
	if config.Replicas == maxReplicas && HasCode(err, server.JSClusterNoPeersErrF) {
		// The third node has not been seen yet. Two copies are as safe as a majority of three.
		config.Replicas--
		handle, err = a.js.CreateStream(ctx, config)
	}
	if b.clustered() && errors.Is(err, jetstream.ErrStreamNameAlreadyInUse) {
		err = errUnsettled // Another node has just created it, with another number of replicas.
	}
	return handle, err
}

// forgetTornCreation removes a description that lacks its checksum, as a crash between the two
// leaves it. The server neither recovers such a stream nor describes it afresh. Messages are kept.
func (a *Account) forgetTornCreation(name string) error {
	if !a.broker.durable() || a.broker.clustered() {
		return nil
	}
	return mendDescription(a.broker.folderOf(name), "")
}

// Streams returns the sorted names of all streams, those of buckets too.
func (a *Account) Streams(ctx context.Context) (names []string, err error) {
	err = a.WithContext(ctx).retry(func(ctx context.Context) error {
		names = nil
		list := a.js.StreamNames(ctx)
		for name := range list.Name() {
			names = append(names, name)
		}
		return list.Err()
	})
	slices.Sort(names)
	return slices.Compact(names), a.explain("cannot list the streams", err)
}

// DeleteStream deletes a stream and its messages, if it exists.
func (a *Account) DeleteStream(ctx context.Context, name string) error {
	if !isFolderName(name) {
		return checkName(name)
	}
	// The marks go first, or a crash would make the deletion look like damage.
	err := a.broker.marksOf(name).remove()
	if err == nil {
		err = a.WithContext(ctx).retry(func(ctx context.Context) error { return a.js.DeleteStream(ctx, name) })
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if err = nil; a.broker.durable() && !a.broker.clustered() {
			err = removeFiles(a.broker.folderOf(name)) // The server knows nothing of one that lacks a description.
		}
	}
	return a.explain("cannot delete stream "+name, err)
}
