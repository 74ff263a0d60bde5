// Package wiretap records what links carry, and takes it apart down to the values in its columns: the
// NATS protocol, requests and their pieces, the messages of outboxes, frames, letters, and the batches
// in both. What it cannot take apart is an error, so that nothing passes unseen.
package wiretap

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"strings"
	"sync"

	"github.com/headwater/headwater/internal/plan"
)

// Tap is safe for concurrent use. The zero Tap is ready.
type Tap struct {
	mu    sync.Mutex
	flows []*flow
}

// flow is one direction of one connection.
type flow struct {
	tap      *Tap
	from, to string
	data     []byte
}

// Open returns what takes the bytes of one direction of a new connection.
func (t *Tap) Open(from, to string) io.Writer {
	t.mu.Lock()
	defer t.mu.Unlock()
	f := &flow{tap: t, from: from, to: to}
	t.flows = append(t.flows, f)
	return f
}

func (f *flow) Write(p []byte) (int, error) {
	f.tap.mu.Lock()
	defer f.tap.mu.Unlock()
	f.data = append(f.data, p...)
	return len(p), nil
}

// Decode takes apart all that has gone between the sites for which crosses is true. The plans have the
// columns of the frames.
func (t *Tap) Decode(crosses func(from, to string) bool, plans ...*plan.Plan) (*Contents, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	c := newContents(plans)
	for _, f := range t.flows {
		if !crosses(f.from, f.to) {
			continue
		}
		c.route = f.from + " to " + f.to
		if err := (&reader{Contents: c, partial: map[string][]byte{}}).protocol(f.data); err != nil {
			return nil, fmt.Errorf("from %s: %w", c.route, err)
		}
	}
	return c, nil
}

// reader takes one flow apart.
type reader struct {
	*Contents
	partial map[string][]byte // What has come of a request, frame or letter, by its kind and channel.
	talk    []byte            // The parts of questions and answers, end to end.
}

// protocol reads NATS's. A connection may end in the middle of a message.
func (r *reader) protocol(data []byte) error {
	r.text("the bytes on the wire", data)
	defer func() { r.text("questions and answers", r.talk) }()
	if start := bytes.Index(data, []byte("CONNECT {")); start >= 0 && start <= ticketBytes {
		data = data[start:]
	}
	for {
		line, rest, whole := bytes.Cut(data, []byte("\r\n"))
		if !whole {
			return nil
		}
		switch words := strings.Fields(string(line) + " -"); words[0] {
		case "INFO", "CONNECT", "SUB", "UNSUB", "PING", "PONG", "+OK", "-ERR":
			data = rest
		case "PUB", "MSG":
			size, err := strconv.Atoi(words[len(words)-2])
			if err != nil || len(rest) < size+2 {
				return err
			}
			if err := r.payload(words[1], rest[:size]); err != nil {
				return err
			}
			data = rest[size+2:]
		default:
			return fmt.Errorf("%.40q is no line of the NATS protocol", line)
		}
	}
}

// ticketBytes is the size of what an emulated site sends first.
const ticketBytes = 16

func (r *reader) payload(subject string, data []byte) error {
	channel := subject[1:]
	switch {
	case len(data) == 0:
	case subject[0] == 'c':
		return r.request(channel, data)
	case subject[0] == 'k': // Offset, size and a piece of a request.
		offset, size := int(binary.LittleEndian.Uint16(data)), int(binary.LittleEndian.Uint16(data[2:]))
		if request := r.gather("piece"+channel, offset == 0, data[4:]); len(request) == size {
			return r.request(channel, request)
		}
	case subject == "a" && data[0] == 1: // A part of a long question.
		r.talk = append(r.talk, data[14:]...)
	default:
		r.talk = append(r.talk, data[1:]...)
	}
	return nil
}

func (r *reader) gather(key string, first bool, part []byte) []byte {
	if first {
		r.partial[key] = nil
	}
	r.partial[key] = append(r.partial[key], part...)
	return r.partial[key]
}

// request reads what a channel carries: a message of an outbox, a packet of the post, or a few numbers.
func (r *reader) request(channel string, data []byte) error {
	const (
		packet, part        = 1 << 5, 1 << 4
		first, last, more   = 1, 2, 2
		mostControlBytes    = 3 + 5*binary.MaxVarintLen64
		leastMessageBytes   = 13
		next, restart, sums = 1, 2, 8
	)
	switch kind, end := data[0], len(data)-4; {
	case kind&^(part-1) == packet|part:
		if letter := r.gather("letter"+channel, kind&first != 0, data[5:]); kind&last != 0 {
			return r.letter(letter)
		}
	case (kind == next || kind == restart) && len(data) >= leastMessageBytes && crc32.ChecksumIEEE(data[1:end]) == binary.LittleEndian.Uint32(data[end:]):
		body := data[3 : len(data)-sums]
		for range 2 { // Its number and its offset.
			_, n := binary.Uvarint(body)
			body = body[n:]
		}
		if _, begun := r.partial["frame"+channel]; !begun && data[2]&first == 0 {
			return errors.New("a connection goes on with a frame that another has begun")
		}
		if frame := r.gather("frame"+channel, data[2]&first != 0, body); data[2]&more == 0 {
			return r.frame(frame)
		}
	case len(data) > mostControlBytes:
		return fmt.Errorf("a request of %d bytes is of the unknown kind %d", len(data), kind)
	}
	return nil
}
