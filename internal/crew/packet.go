package crew

import (
	"errors"
	"fmt"

	"github.com/headwater/headwater/internal/codec"
)

// version is that of a packet.
const version = 1

type kind uint64

const (
	kindCall kind = iota // Its body is the hello.
	kindBeat             // It has no body. The first one answers the call.
	kindPart             // More of the message follows.
	kindLast             // It completes a message.
	kindEnd              // Its body is the text of an error, or empty after a clean end.
	kinds
)

// packet is one NATS message.
type packet struct {
	kind   kind
	number uint64 // How many its sender has sent before it, so that any loss shows.
	taken  uint64 // The cost of all that its sender has taken from the other end.
	body   []byte
}

// cost is what a packet counts against the window. Empty ones count too, which bounds their number.
func cost(body []byte) uint64 { return uint64(len(body)) + packetCost }

func (p packet) append(dst []byte) []byte {
	w := codec.Writer{Buf: dst}
	w.Uint(version)
	w.Uint(uint64(p.kind))
	w.Uint(p.number)
	w.Uint(p.taken)
	w.Bytes(p.body)
	return w.Buf
}

func parsePacket(data []byte) (packet, error) {
	r := codec.NewReader(data)
	if v := r.Uint(); r.Err() == nil && v != version {
		return packet{}, fmt.Errorf("it speaks version %d, and this build speaks version %d; run one release on all nodes of the site", v, version)
	}
	p := packet{kind: kind(r.Uint()), number: r.Uint(), taken: r.Uint(), body: r.Bytes()}
	if r.Err() == nil && (p.kind >= kinds || len(p.body) > maxPartBytes || r.Len() > 0) {
		return packet{}, errors.New("a packet is malformed")
	}
	return p, r.Err()
}
