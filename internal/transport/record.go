package transport

import (
	"encoding/binary"
	"math"
)

// An inbox stores the messages that have come during one write together, as one record:
//
//	version (1 byte) | offset (uvarint) | for each message: its length (uvarint) | the message
//
// where offset is the cost of all messages that the inbox has stored before.
const (
	maxRecordMessages = 1 << indexBits
	// A record takes no further message once they cost this much.
	fullRecordBytes = 256 << 10
)

// A position in an inbox is a record's number, a message's index in it, and the low bits of that
// message's sum. Those tell a store that was replaced and has grown as long again.
const (
	indexBits = 8
	checkBits = 18
)

func recordOf(position uint64) uint64 { return position >> (indexBits + checkBits) }

// place is a place in an inbox, just after a message. The zero place is the start.
type place struct {
	position uint64
	offset   uint64 // The cost in bytes of all that the inbox has stored so far.
	sender   point
}

// entry is a message in an inbox.
type entry struct {
	place
	first bool
	data  []byte
}

// voidMessage continues no outbox, so the sender of an inbox that ends with it starts over.
func voidMessage() message { return point{seq: math.MaxUint64}.next(nil, false, false) }

func (e entry) void() bool { return e.sender.seq == 0 }

func encodeRecord(offset uint64, messages []message) []byte {
	size := 1 + binary.MaxVarintLen64
	for _, m := range messages {
		size += binary.MaxVarintLen32 + len(m.encoded)
	}
	out := binary.AppendUvarint(append(make([]byte, 0, size), formatVersion), offset)
	for _, m := range messages {
		out = append(binary.AppendUvarint(out, uint64(len(m.encoded))), m.encoded...)
	}
	return out
}

// parseRecord returns the entries of record seq, of which there is at least one.
func parseRecord(encoded []byte, seq uint64) (entries []entry, err error) {
	if err := checkVersion(encoded); err != nil {
		return nil, err
	}
	var offset, size uint64
	for rest, ok := cutUvarints(encoded[1:], &offset); len(entries) == 0 || len(rest) > 0; rest = rest[size:] {
		if ok {
			rest, ok = cutUvarints(rest, &size)
		}
		if !ok || size > uint64(len(rest)) || len(entries) == maxRecordMessages {
			return nil, errMalformed
		}
		m, err := parseMessage(rest[:size])
		if err != nil {
			return nil, err
		}
		offset += cost(m.data)
		position := (seq<<indexBits|uint64(len(entries)))<<checkBits | uint64(m.sum)&(1<<checkBits-1)
		entries = append(entries, entry{place{position, offset, m.point}, m.first, m.data})
	}
	return entries, nil
}

func loadRecord(b box, seq uint64) ([]entry, error) {
	return read(b, seq, func(encoded []byte) ([]entry, error) { return parseRecord(encoded, seq) })
}

// loadFrom returns the entry at position and those after it in its record, or none if the inbox
// does not have it.
func loadFrom(b box, position uint64) ([]entry, error) {
	entries, err := loadRecord(b, recordOf(position))
	if index := int(position >> checkBits & (maxRecordMessages - 1)); index < len(entries) && entries[index].position == position {
		return entries[index:], nil
	}
	if b.skips(err) {
		err = nil
	}
	return nil, err
}
