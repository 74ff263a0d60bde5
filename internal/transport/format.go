package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/headwater/headwater/internal/broker"
)

const (
	formatVersion = 1
	// partBytes is how much of a frame one message holds: four seconds of a 64 kbit link, and
	// under 0.5% of overhead. Positions depend on it, so it is part of the format.
	partBytes = 32 << 10
	// messageOverheadBytes is what a message costs a store beyond its data, and counts towards limits.
	messageOverheadBytes = 128
	sumBytes             = 4
)

var errMalformed = errors.New("it is malformed")

// point is a place in a channel, just after message seq. The zero point is the start.
type point struct {
	seq    uint64
	offset uint64 // The cost in bytes of all messages so far.
	sum    uint32 // The CRC-32 of all messages so far: equal sums mean equal histories.
	more   bool   // The frame goes on in the next message.
}

// message is a part of a frame. It is stored and sent as
//
//	version (1 byte) | more (1) | offset (uvarint) | data | sum (4, little-endian)
type message struct {
	point
	data    []byte // A part of encoded.
	encoded []byte
}

// next returns the message that follows p and holds a copy of data.
func (p point) next(data []byte, more bool) message {
	m := message{point: point{seq: p.seq + 1, offset: p.offset + uint64(len(data)) + messageOverheadBytes, more: more}}
	out := append(make([]byte, 0, 2+binary.MaxVarintLen64+len(data)+sumBytes), formatVersion, 0)
	if more {
		out[1] = 1
	}
	out = append(binary.AppendUvarint(out, m.offset), data...)
	m.data = out[len(out)-len(data) : len(out) : len(out)]
	m.sum = crc32.Update(p.sum, crc32.IEEETable, out)
	m.encoded = binary.LittleEndian.AppendUint32(out, m.sum)
	return m
}

// follows reports whether m is intact and comes straight after p.
func (m message) follows(p point) bool {
	return m.sum == crc32.Update(p.sum, crc32.IEEETable, m.encoded[:len(m.encoded)-sumBytes])
}

func parseMessage(encoded []byte, seq uint64) (message, error) {
	if err := checkVersion(encoded); err != nil {
		return message{}, err
	}
	end := len(encoded) - sumBytes
	if end < 2 || encoded[1] > 1 {
		return message{}, errMalformed
	}
	offset, n := binary.Uvarint(encoded[2:end])
	if n <= 0 || end-2-n > partBytes {
		return message{}, errMalformed
	}
	return message{point{seq, offset, binary.LittleEndian.Uint32(encoded[end:]), encoded[1] == 1}, encoded[2+n : end : end], encoded}, nil
}

func checkVersion(encoded []byte) error {
	if len(encoded) < 2 {
		return errMalformed
	}
	if encoded[0] != formatVersion {
		return fmt.Errorf("it has format %d, and this Headwater reads format %d", encoded[0], formatVersion)
	}
	return nil
}

// load returns message seq of a stream, which must hold it. For 0 it returns the start.
func load(s *broker.Stream, seq uint64) (message, error) {
	if seq == 0 {
		return message{}, nil
	}
	encoded, err := s.Read(seq)
	if errors.Is(err, broker.ErrMissing) {
		return message{}, fmt.Errorf("%w, so %w", err, broker.ErrDamaged)
	} else if err != nil {
		return message{}, err
	}
	m, err := parseMessage(encoded, seq)
	if err != nil {
		return message{}, fmt.Errorf("cannot read message %d: %w", seq, err)
	}
	return m, nil
}

// The kinds of control message.
const (
	kindHello    = iota + 1 // The sender asks where the inbox ends.
	kindStatus              // The receiver answers a hello.
	kindOpened              // The receiver has started, and may have missed a hello.
	kindReleased            // The receiver's checkpoint has moved.
)

// control is what the two ends tell each other. It is sent as
//
//	version (1 byte) | kind (1) | the fields in order (uvarints), less any zeros at the end
type control struct {
	kind      byte
	released  uint64 // The position that the receiver's checkpoint covers.
	nonce     uint64 // Pairs a status with its hello.
	limit     uint64 // The size in bytes of the speaker's box.
	last, sum uint64 // Where the inbox ends.
}

func (c *control) fields() []*uint64 {
	return []*uint64{&c.released, &c.nonce, &c.limit, &c.last, &c.sum}
}

func (c control) encode() []byte {
	out, keep := []byte{formatVersion, c.kind}, 2
	for _, field := range c.fields() {
		if out = binary.AppendUvarint(out, *field); *field != 0 {
			keep = len(out)
		}
	}
	return out[:keep]
}

func parseControl(encoded []byte) (control, error) {
	if err := checkVersion(encoded); err != nil {
		return control{}, err
	}
	c, rest := control{kind: encoded[1]}, encoded[2:]
	for _, field := range c.fields() {
		value, n := binary.Uvarint(rest)
		if n <= 0 {
			break
		}
		*field, rest = value, rest[n:]
	}
	if len(rest) > 0 || c.kind < kindHello || c.kind > kindReleased {
		return control{}, errMalformed
	}
	return c, nil
}
