package transport

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

const (
	formatVersion = 2
	// partBytes is how much of a frame one message holds: four seconds of a 64 kbit link, and
	// under 0.5% of overhead. Positions depend on it, so it is part of the format.
	partBytes = 32 << 10
	// messageOverheadBytes is what a message costs a store beyond its data, and counts towards limits.
	messageOverheadBytes = 128
	sumBytes             = 4
)

// The flags of a message.
const (
	flagFirst = 1 << iota
	flagMore
)

var errMalformed = errors.New("it is malformed")

// point is a place in an outbox, just after message seq. The zero point is the start.
type point struct {
	seq    uint64
	offset uint64 // The cost in bytes of all messages so far.
	sum    uint32 // Covers all messages so far: equal sums mean equal histories.
	more   bool   // The frame goes on in the next message.
}

// message is a part of a frame. It is stored and sent as
//
//	version (1 byte) | flags (1) | seq, offset (uvarints) | data | previous sum (4) | sum (4)
//
// where sum is the CRC-32 of the rest, and numbers of four bytes are little-endian.
type message struct {
	point
	first    bool // It starts a frame. One that was left unfinished is void.
	previous uint32
	data     []byte // A part of encoded.
	encoded  []byte
}

func cost(data []byte) uint64 { return uint64(len(data)) + messageOverheadBytes }

// next returns the message that follows p and holds a copy of data.
func (p point) next(data []byte, first, more bool) message {
	m := message{point: point{seq: p.seq + 1, offset: p.offset + cost(data), more: more}, first: first, previous: p.sum}
	out := append(make([]byte, 0, 2+2*binary.MaxVarintLen64+len(data)+2*sumBytes), formatVersion, 0)
	if first {
		out[1] |= flagFirst
	}
	if more {
		out[1] |= flagMore
	}
	out = append(binary.AppendUvarint(binary.AppendUvarint(out, m.seq), m.offset), data...)
	m.data = out[len(out)-len(data) : len(out) : len(out)]
	out = binary.LittleEndian.AppendUint32(out, p.sum)
	m.sum = crc32.ChecksumIEEE(out)
	m.encoded = binary.LittleEndian.AppendUint32(out, m.sum)
	return m
}

func (m message) follows(p point) bool { return m.seq == p.seq+1 && m.previous == p.sum }

func parseMessage(encoded []byte) (message, error) {
	if err := checkVersion(encoded); err != nil {
		return message{}, err
	}
	end := len(encoded) - 2*sumBytes
	if end < 2 || encoded[1] > flagFirst|flagMore {
		return message{}, errMalformed
	}
	m := message{encoded: encoded, first: encoded[1]&flagFirst != 0, previous: binary.LittleEndian.Uint32(encoded[end:])}
	m.sum, m.more = binary.LittleEndian.Uint32(encoded[end+sumBytes:]), encoded[1]&flagMore != 0
	var ok bool
	m.data, ok = cutUvarints(encoded[2:end:end], &m.seq, &m.offset)
	if !ok || len(m.data) > partBytes || m.more && len(m.data) < partBytes || m.sum != crc32.ChecksumIEEE(encoded[:end+sumBytes]) {
		return message{}, errMalformed
	}
	return m, nil
}

func cutUvarints(data []byte, values ...*uint64) (rest []byte, ok bool) {
	for _, value := range values {
		v, n := binary.Uvarint(data)
		if n <= 0 {
			return data, false
		}
		*value, data = v, data[n:]
	}
	return data, true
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

// The first byte of a request to an inbox.
const (
	requestHello   = iota // Asks for a status. A control with the outbox's limit follows.
	requestNext           // A message follows, to be stored if it continues the inbox.
	requestRestart        // A message follows that starts a frame, to be stored whatever came before.
)

// control is what the two ends tell each other: a hello, the status that answers it, or the notice
// of a release. It is sent as
//
//	version (1 byte) | full (1) | the other fields in order (uvarints), less any zeros at the end
type control struct {
	full                  bool   // The inbox takes no further frame.
	released, releasedSum uint64 // The outbox's point that the receiver's checkpoint covers.
	limit                 uint64 // The size in bytes of the speaker's box.
	last, lastSum         uint64 // The outbox's point at which the inbox ends.
}

func (c *control) fields() []*uint64 {
	return []*uint64{&c.released, &c.releasedSum, &c.limit, &c.last, &c.lastSum}
}

func (c control) encode() []byte {
	out, keep := []byte{formatVersion, 0}, 2
	if c.full {
		out[1] = 1
	}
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
	c := control{full: encoded[1] == 1}
	if rest, _ := cutUvarints(encoded[2:], c.fields()...); len(rest) > 0 || encoded[1] > 1 {
		return control{}, errMalformed
	}
	return c, nil
}
