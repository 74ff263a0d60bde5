package link

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// version covers all that a link carries. It is the first byte of a hello.
const version = 1

func encodeHello(boot string) []byte { return append([]byte{version}, boot...) }

// takesPieces is the reply of a hub that knows subjectPiece. That of an older one is empty.
const takesPieces = 1

func parseHello(data []byte) (boot string, err error) {
	switch {
	case len(data) > 0 && data[0] != version:
		return "", &Refusal{"version", fmt.Sprintf("the node speaks version %d of the link, and the hub version %d: upgrade the older", data[0], version)}
	case len(data) == 0 || len(data) > 1+maxNameBytes:
		return "", errMalformed
	}
	return string(data[1:]), nil
}

// The first byte of a reply. An empty reply, as NATS gives when nobody listens, is ErrNotConnected.
const (
	replyOK      = iota // The data follows.
	replyFailed         // A text follows.
	replyRefused        // The length of a code (1 byte), the code and a text follow.
)

func encodeReply(data []byte, err error) []byte {
	if err == nil {
		return append([]byte{replyOK}, data...)
	}
	if err == ErrNotConnected { //nolint:errorlint // One that a handler has wrapped is about another link.
		return nil
	}
	if r, ok := errors.AsType[*Refusal](err); ok {
		return append(appendName([]byte{replyRefused}, r.Code[:min(len(r.Code), maxNameBytes)]), clip(r.Message)...)
	}
	return append([]byte{replyFailed}, clip(err.Error())...)
}

func parseReply(reply []byte) ([]byte, error) {
	if len(reply) == 0 {
		return nil, ErrNotConnected
	}
	switch rest := reply[1:]; reply[0] {
	case replyOK:
		return rest, nil
	case replyFailed:
		return nil, errors.New(clip(string(rest)))
	case replyRefused:
		if code, text, ok := cutName(rest); ok {
			return nil, &Refusal{code, clip(string(text))}
		}
	}
	return nil, errMalformed
}

func appendName(out []byte, name string) []byte {
	return append(append(out, byte(len(name))), name...)
}

func cutName(data []byte) (name string, rest []byte, ok bool) {
	if len(data) == 0 || int(data[0]) > min(len(data)-1, maxNameBytes) {
		return "", nil, false
	}
	return string(data[1 : 1+data[0]]), data[1+data[0]:], true
}

// The kinds of step. A body or reply that is too large for one is a transfer, which the answering
// end holds.
const (
	stepWhole  = iota // A verb and its body, or a reply.
	stepPut           // The part of a body at offset.
	stepHeld          // A verb whose body, or a reply, is a transfer of offset bytes.
	stepGet           // Asks for the part of a reply at offset. Its data, if any, is the size (2 bytes).
	stepForget        // Ends a transfer.
)

// step is one message of an ask. It is sent as
//
//	kind (1 byte) | unless whole: transfer (8), offset (4) | length of verb (1) | verb | data
type step struct {
	kind     byte
	transfer uint64
	offset   int
	verb     string
	data     []byte
}

func (s step) encode() []byte {
	out := append(make([]byte, 0, 14+len(s.verb)+len(s.data)), s.kind)
	if s.kind != stepWhole {
		out = binary.LittleEndian.AppendUint32(binary.LittleEndian.AppendUint64(out, s.transfer), uint32(s.offset))
	}
	return append(appendName(out, s.verb), s.data...)
}

func parseStep(data []byte) (s step, err error) {
	if len(data) == 0 || data[0] > stepForget {
		return step{}, errMalformed
	}
	if s.kind, data = data[0], data[1:]; s.kind != stepWhole {
		if len(data) < 12 || binary.LittleEndian.Uint32(data[8:]) > MaxBodyBytes {
			return step{}, errMalformed
		}
		s.transfer, s.offset, data = binary.LittleEndian.Uint64(data), int(binary.LittleEndian.Uint32(data[8:])), data[12:]
	}
	var ok bool
	if s.verb, s.data, ok = cutName(data); !ok {
		return step{}, errMalformed
	}
	return s, nil
}
