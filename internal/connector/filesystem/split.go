package filesystem

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"time"

	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/format"
)

// split is one file or pipe.
type split struct {
	source  *source
	name    string
	path    string
	file    *diskFile // Nil for a pipe.
	crowded bool      // The source has more than maxOpenFiles.

	layout     format.Layout // Nil until the header is read.
	compressed bool
	at         position
	in         *carry // Nil while the split holds no buffer or decompressor.
	begun      bool   // There has been a Read.
	ended      error  // What every further Read returns.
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
	text := openText(context.Background(), s.file, 0)
	s.in, s.compressed = &carry{stream: text}, text.kind != plain
	return s.readHeader(context.Background(), buf)
}

// Resume does nothing for a pipe, which brings only what no earlier run has read.
func (s *split) Resume(stored []byte) error {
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

func (s *split) Read(ctx context.Context, into connector.Block) (connector.Extent, error) {
	b := into.(*block)
	b.data, b.rejected, b.split = b.data[:0], "", s.name
	if err := ctx.Err(); err != nil {
		return connector.Extent{}, err
	}
	if s.ended != nil {
		return s.extent(time.Time{}), s.ended
	}
	if err := s.open(ctx); err != nil {
		return connector.Extent{}, err
	}
	err := s.readBlock(ctx, b)
	arrived := s.in.since
	if err != nil {
		b.data = b.data[:0]
	}
	switch {
	case err == nil:
		s.rest()
	case errors.Is(err, ctx.Err()):
		return connector.Extent{}, err
	default:
		s.ended = err
		s.release()
	}
	return s.extent(arrived), err
}

func (s *split) open(ctx context.Context) error {
	switch {
	case s.in != nil:
	case s.file != nil:
		text := openText(ctx, s.file, s.at.offset)
		if err := ctx.Err(); err != nil {
			return err
		}
		s.in = &carry{stream: text}
	case s.path == standardStream:
		s.in = &carry{stream: openPipe(s.source.stdin, "")}
	default:
		s.in = &carry{stream: openPipe(nil, s.path)}
	}
	return nil
}

// rest makes a split among many cheap to keep until its next Read. Most wait long after their
// first block, so that is when a decompressor is worth dropping and one block worth reading again.
func (s *split) rest() {
	if s.crowded && s.file != nil {
		s.file.release()
		if !s.begun || !s.compressed {
			s.release()
		}
	}
	s.begun = true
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

func (s *split) extent(arrived time.Time) connector.Extent {
	s.at.done = s.done()
	return connector.Extent{Position: encodeNumbers(s.at.numbers()...), Done: s.at.done, Arrived: arrived}
}

func (s *split) release() {
	if s.file != nil {
		s.file.release()
	} else if s.in != nil {
		s.in.stream.(*pipe).stop()
	}
	s.in = nil
}

func (s *split) Close() error {
	s.ended = fmt.Errorf("%s: %w", s.name, fs.ErrClosed)
	s.release()
	return nil
}
