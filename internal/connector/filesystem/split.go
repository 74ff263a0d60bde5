package filesystem

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/charset"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/format"
)

// split is one file or pipe.
type split struct {
	source  *source
	name    string
	path    string
	file    *diskFile // Nil for a pipe.
	tenure  *tenure   // Nil but for a pipe on a node.
	crowded bool      // The source has more than maxOpenFiles.
	// partition has the values that its path gives, if the table is partitioned.
	partition []batch.Value

	layout      format.Layout // Nil until the header is read.
	recode      recoder
	compressed  bool  // Whether its text can be read only from the start, as it is compressed or recoded.
	unpackBytes int64 // About how much memory its decompressor takes.
	at          position
	in          *carry // Nil while the split holds no buffer or decompressor.
	charged     bool   // Whether the source counts unpackBytes as held.
	unclosed    bool   // Whether the text must not end at the position.
	ended       error  // What every further Read returns.
}

// position is all that the rest of a split's records depend on, besides its bytes.
type position struct {
	offset int64 // In the text, after decompression.
	line   int64
	done   int64 // Bytes read from disk.
	// headBytes and headSum identify the file: a length, and the fingerprint of that much.
	headBytes, headSum int64
	// skipping is 1 if offset lies in a rejected line, whose rest is to be passed over.
	skipping int64
}

func (p *position) numbers() []*int64 {
	return []*int64{&p.offset, &p.line, &p.done, &p.headBytes, &p.headSum, &p.skipping}
}

func (s *split) Name() string { return s.name }

func (s *split) Size() int64 {
	if s.file == nil {
		return -1
	}
	return s.file.size
}

// probe reads a regular file's header and fingerprint, and lets go of the file again. It returns
// buf for the next file.
func (s *split) probe(buf []byte) ([]byte, error) {
	defer s.release()
	var err error
	s.at.headBytes = min(s.file.size, fingerprintBytes)
	if s.at.headSum, err = fingerprint(s.file, s.at.headBytes); err != nil {
		return buf, s.source.errUnreadable(s.name, err)
	}
	text := openText(context.Background(), s.file, 0, s.recode)
	s.in, s.unpackBytes = &carry{stream: text}, decompressorBytes(s.file, text.kind)
	buf, err = s.readHeader(context.Background(), buf)
	if recoded, ok := text.text.(*charset.Reader); ok && recoded.Changes() {
		s.unpackBytes += recoderBytes
	} else {
		s.recode = nil
	}
	s.compressed = text.kind != plain || s.recode != nil
	return buf, err
}

// Resume does not move a pipe, which brings only what no earlier run has read.
func (s *split) Resume(stored []byte) error {
	if s.tenure != nil {
		return s.resumeTenure(stored)
	}
	if len(stored) > 0 && stored[0] == tenureVersion && s.source.unattended {
		return nil // The path was a pipe's.
	}
	var at position
	if err := decodeNumbers(stored, at.numbers()...); err != nil {
		return fmt.Errorf("cannot resume reading %s: %w", s.name, err)
	}
	if s.file == nil {
		return nil
	}
	defer s.file.release()
	const remedy = "put the original back, or start afresh with an empty data directory"
	sum, err := fingerprint(s.file, at.headBytes)
	switch {
	case err != nil:
		return fmt.Errorf("cannot resume reading %s: %w", s.name, cause(err))
	case s.file.size < at.done:
		return fmt.Errorf("cannot resume reading %s: it has shrunk to %d bytes, and %d were read before; %s", s.name, s.file.size, at.done, remedy)
	case sum != at.headSum || at.headBytes == 0 && at.offset > 0 && s.file.size > 0:
		return fmt.Errorf("cannot resume reading %s: it no longer begins as it did, so it has been replaced; %s", s.name, remedy)
	}
	if at.offset >= s.at.offset { // Otherwise the file had no header yet.
		at.headBytes, at.headSum = s.at.headBytes, s.at.headSum
		s.at = at
	}
	return nil
}

// Peek implements connector.Peeker, with a copy of the split that it then drops.
func (s *split) Peek(ctx context.Context, into connector.Block, size int) error {
	if s.file == nil {
		return errors.ErrUnsupported
	}
	ahead := *s
	ahead.file = new(*s.file)
	defer ahead.release()
	if err := ahead.open(ctx); err != nil {
		return err
	}
	return ahead.readBlock(ctx, s.emptied(into), size)
}

func (s *split) emptied(into connector.Block) *block {
	b := into.(*block)
	b.data, b.rejected, b.decoded, b.split = b.data[:0], "", false, s.name
	if b.partition != nil {
		b.partition.values = s.partition
	}
	return b
}

// interrupted returns the error of ctx, unless that is a stop and a pipe has to be drained first.
func (s *split) interrupted(ctx context.Context) error {
	err := ctx.Err()
	if err != nil && s.file == nil && s.in != nil && connector.Stopping(ctx) {
		return nil
	}
	return err
}

func (s *split) Read(ctx context.Context, into connector.Block) (connector.Extent, error) {
	b := s.emptied(into)
	if s.ended != nil {
		return s.extent(b, time.Time{}), s.ended
	}
	if err := s.interrupted(ctx); err != nil {
		return connector.Extent{}, err
	}
	if s.tenure != nil && s.in == nil {
		return s.enter(ctx, b)
	}
	if err := s.open(ctx); err != nil {
		return connector.Extent{}, err
	}
	err := s.readBlock(ctx, b, s.source.blockBytes)
	arrived, lag := s.in.since, connector.Lag{}
	if p, live := s.in.stream.(*pipe); live {
		lag = p.takeLag()
	}
	if err != nil {
		b.data = b.data[:0]
	}
	switch {
	case err == nil:
		s.ended = s.rest()
	case errors.Is(err, ctx.Err()):
		return connector.Extent{}, err
	case errors.Is(err, connector.ErrStopped) && s.rejectUnfinished(b):
		s.ended, err = err, nil
	default:
		s.ended = err
	}
	extent := s.extent(b, arrived)
	extent.Lag = lag
	if s.ended != nil {
		s.release()
	}
	return extent, err
}

func (s *split) open(ctx context.Context) error {
	switch {
	case s.in != nil:
	case s.file != nil:
		text := openText(ctx, s.file, s.at.offset, s.recode)
		if err := ctx.Err(); err != nil {
			return err
		}
		s.in = &carry{stream: text}
	case s.path == standardStream:
		s.in = &carry{stream: openPipe(s.source.stdin, "", s.recode)}
	default:
		s.in = &carry{stream: openPipe(nil, s.path, s.recode)}
	}
	return nil
}

// rest makes a file cheap to keep until its next Read. An error is what that Read is to return.
func (s *split) rest() error {
	switch {
	case s.file == nil:
	case errors.Is(s.in.ended, io.EOF) && len(s.in.pending()) == 0 && !s.unclosed:
		return io.EOF
	case s.compressed:
		if s.crowded {
			s.file.release()
		}
		return s.keepDecompressor()
	case s.crowded:
		s.release()
	}
	return nil
}

func (s *split) done() int64 {
	switch {
	case s.file == nil:
		return s.at.offset
	case errors.Is(s.ended, io.EOF):
		return s.file.size
	case s.compressed:
		return min(max(s.at.done, s.file.offset), s.file.size)
	default:
		return min(s.at.offset, s.file.size)
	}
}

func (s *split) extent(b *block, arrived time.Time) connector.Extent {
	s.at.done = s.done()
	if s.tenure == nil {
		b.position = appendNumbers(b.position[:0], s.at.numbers()...)
	} else if b.position = s.appendTenure(b.position[:0]); s.tenure.inlet != nil && s.ended == nil {
		s.tenure.inlet.to = s.at.line
	}
	return connector.Extent{Position: b.position, Done: s.at.done, Arrived: arrived}
}

func (s *split) release() {
	switch {
	case s.file != nil:
		s.file.release()
	case s.in == nil:
	case s.tenure != nil:
		s.leave()
	default:
		s.in.stream.(*pipe).close(s.path != standardStream)
	}
	s.in = nil
	s.dischargeDecompressor()
}

func (s *split) Close() error {
	s.ended = fmt.Errorf("%s: %w", s.name, fs.ErrClosed)
	s.release()
	return nil
}
