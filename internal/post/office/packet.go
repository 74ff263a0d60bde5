package office

import (
	"encoding/binary"
	"errors"
	"fmt"
)

const (
	version   = 1
	partBytes = 32 << 10
)

// The kinds of packet. One that is a part of a letter has kindPart and any of the flags.
const (
	kindGreet  = iota // The end that has dialled listens from now on.
	kindMissed        // A part has been lost, and the other end may not know.
	kindCredit        // Answers flagAsk.
	kindBye           // The task has ended.

	kindPart  = 1 << 4
	flagFirst = 1 << 0 // Of its letter.
	flagLast  = 1 << 1
	flagFresh = 1 << 2 // The sender does not count on the parts before it.
	flagAsk   = 1 << 3 // For room to send more.

	kindBits = 5
)

var errMalformed = errors.New("a letter's packet is malformed")

// packet is sent as
//
//	version (3 bits) | kind (5 bits) | for a part: mark (4 bytes), data
//
// The marks of one task's parts to a site count up from a random number, so both a gap and a restart show.
type packet struct {
	kind byte
	mark uint32
	data []byte
}

func (p packet) has(flag byte) bool { return p.kind&kindPart != 0 && p.kind&flag != 0 }

func (p packet) encode() []byte {
	out := append(make([]byte, 0, 5+len(p.data)), version<<kindBits|p.kind)
	if !p.has(kindPart) {
		return out
	}
	return append(binary.LittleEndian.AppendUint32(out, p.mark), p.data...)
}

func parsePacket(data []byte) (packet, error) {
	if len(data) == 0 {
		return packet{}, errMalformed
	}
	if v := data[0] >> kindBits; v != version {
		return packet{}, fmt.Errorf("one site writes version %d of letters, and the other version %d", v, version)
	}
	switch p := (packet{kind: data[0] & (1<<kindBits - 1)}); {
	case p.has(kindPart) && len(data) >= 5:
		p.mark, p.data = binary.LittleEndian.Uint32(data[1:]), data[5:]
		return p, nil
	case p.kind <= kindBye && len(data) == 1:
		return p, nil
	}
	return packet{}, errMalformed
}
