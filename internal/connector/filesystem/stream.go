package filesystem

import (
	"context"
	"errors"
	"io"
	"time"
)

// stream is the text of a file or a pipe, after any decompression.
type stream interface {
	// fill reads into p until it is full, an error occurs, or the input has begun and gone quiet.
	// It does not call the input quiet before patience has passed.
	fill(ctx context.Context, p []byte, patience time.Duration) (int, error)
	// arrived returns when the first byte of the latest fill was there to be read.
	arrived() time.Time
}

// fillFrom reads until p is full. Unlike io.ReadFull, it keeps the end of the input apart from a
// decoder's io.ErrUnexpectedEOF.
func fillFrom(r io.Reader, p []byte) (n int, err error) {
	for n < len(p) && err == nil {
		var more int
		more, err = r.Read(p[n:])
		n += more
	}
	return n, err
}

// idleCarryBytes is the largest empty buffer that a carry holds on to.
const idleCarryBytes = 4 << 10

// carry is a stream that can take back what was read too early, such as the start of a record
// that did not fit in its block.
type carry struct {
	stream
	held  []byte // held[next:] comes before the rest of the stream.
	next  int
	since time.Time // When held arrived.
	ended error     // Why the stream has no more, once it has said so.
}

// extend reads up to n more bytes onto buf. An error means that no more will come, unless it is
// the context's.
func (c *carry) extend(ctx context.Context, buf []byte, n int, patience time.Duration) ([]byte, error) {
	start := len(buf)
	if cap(buf) < start+n {
		buf = append(make([]byte, 0, start+n), buf...)
	}
	buf = buf[:start+n]
	taken := copy(buf[start:], c.held[c.next:])
	c.next += taken
	switch {
	case taken == n:
		return buf, nil
	case c.ended != nil:
		return buf[:start+taken], c.ended
	}
	if _, live := c.stream.(*pipe); live && taken > 0 {
		return buf[:start+taken], nil // It may hold a whole record, which must not wait for more.
	}
	read, err := c.fill(ctx, buf[start+taken:], patience)
	if err != nil && !errors.Is(err, ctx.Err()) {
		c.ended = err
	}
	if read > 0 {
		c.since = c.arrived()
	}
	return buf[:start+taken+read], err
}

// pending returns what was taken back and not yet read again.
func (c *carry) pending() []byte { return c.held[c.next:] }

// unread takes back the bytes that were read last.
func (c *carry) unread(tail []byte) {
	if c.next < len(c.held) {
		c.next -= len(tail) // They came from held, so a long carry is never copied again.
		return
	}
	if cap(c.held) > idleCarryBytes && len(tail) <= idleCarryBytes {
		c.held = nil
	}
	c.held, c.next = append(c.held[:0], tail...), 0
}
