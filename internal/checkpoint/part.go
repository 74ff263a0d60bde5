package checkpoint

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/zeebo/xxh3"
)

const (
	formatVersion = 1
	// partBytes is how much of a record one message holds. It is part of the format.
	partBytes   = 512 << 10
	headerBytes = 1 + 1 + 4 + 4
	sumBytes    = 8
)

var errNewer = errors.New("a newer Headwater wrote it")

type kind byte

const (
	delta kind = iota
	base
	// A rewind holds a message's number (8 bytes). The log goes on from there, or with 0 from nothing.
	rewind
	// A claim is a rewind that drops no record. It is there to fence an earlier owner.
	claim
)

// part is one message of the log. A record's parts are consecutive messages, each stored as
//
//	version (1 byte) | kind (1) | index (4) | record size (4) | data | XXH3 of the rest (8)
//
// in little-endian order. The hash is seeded with the message's number, which ties it to its place.
type part struct {
	kind        kind
	index, size uint32
	data        []byte
}

// partOf returns the part of record with this index.
func partOf(record []byte, k kind, index uint32) part {
	rest := record[int(index)*partBytes:]
	return part{k, index, uint32(len(record)), rest[:min(len(rest), partBytes)]}
}

// isLast reports whether p completes its record.
func (p part) isLast() bool { return p.remaining() <= partBytes }

// target is where a rewind or claim leads.
func (p part) target() uint64 { return binary.LittleEndian.Uint64(p.data) }

// remaining is the size of p's data and of all that follows it in its record.
func (p part) remaining() int64 { return int64(p.size) - int64(p.index)*partBytes }

func (p part) appendTo(dst []byte, seq uint64) []byte {
	start := len(dst)
	dst = append(dst, formatVersion, byte(p.kind))
	dst = binary.LittleEndian.AppendUint32(dst, p.index)
	dst = binary.LittleEndian.AppendUint32(dst, p.size)
	dst = append(dst, p.data...)
	return binary.LittleEndian.AppendUint64(dst, xxh3.HashSeed(dst[start:], seq))
}

// parsePart reads message seq. The part borrows from it.
func parsePart(message []byte, seq uint64) (part, error) {
	if len(message) > 0 && message[0] != formatVersion {
		return part{}, fmt.Errorf("%w: it has format %d, and this Headwater reads format %d", errNewer, message[0], formatVersion)
	}
	if len(message) < headerBytes+sumBytes {
		return part{}, errors.New("it is cut short")
	}
	body, sum := message[:len(message)-sumBytes], message[len(message)-sumBytes:]
	if binary.LittleEndian.Uint64(sum) != xxh3.HashSeed(body, seq) {
		return part{}, errors.New("its checksum is wrong")
	}
	p := part{kind(body[1]), binary.LittleEndian.Uint32(body[2:]), binary.LittleEndian.Uint32(body[6:]), body[headerBytes:]}
	if p.kind > claim || p.kind >= rewind && (p.size != 8 || len(p.data) != 8 || p.target() >= seq) ||
		uint64(p.index) >= seq || p.size > maxRecordBytes || int64(len(p.data)) != min(p.remaining(), partBytes) {
		return part{}, errors.New("its header contradicts it")
	}
	return p, nil
}
