package broker

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
)

// A dump is dumpMagic, a version byte, and entries in little-endian order:
//
//	kind (1 byte) | size (4) | body | CRC-32 of the kinds, sizes and bodies so far (4)
//
// Each stream is a head, its messages and a foot. The last entry is an end.
const (
	dumpMagic   = "headwater store\n"
	dumpVersion = 1

	kindHead    = 'h' // A dumpHead as JSON.
	kindMessage = 'm' // Number (8) | time (8) | size of subject (4) | size of header (4) | subject | header | data.
	kindFoot    = 'f' // The number (8) before which the stream had been trimmed by then.
	kindEnd     = 'z'

	entryPrefixBytes   = 1 + 4
	messagePrefixBytes = 8 + 8 + 4 + 4
	maxEntryBytes      = 2 << 20
)

// ErrBadDump is the cause when a dump is foreign, cut short or changed.
var ErrBadDump = errors.New("not an intact dump of a Headwater store")

// dumpHead describes a stream as it was when its turn came. Messages past Last may follow.
type dumpHead struct {
	Config      server.StreamConfig
	First, Last uint64
}

type dumpMessage struct {
	seq          uint64
	unixNano     int64
	subject      string
	header, data []byte
}

type dumpWriter struct {
	out *bufio.Writer
	sum uint32
}

func newDumpWriter(w io.Writer) *dumpWriter {
	out := bufio.NewWriter(w)
	_, _ = out.Write(append([]byte(dumpMagic), dumpVersion)) // The writer keeps its error.
	return &dumpWriter{out: out}
}

func (w *dumpWriter) entry(kind byte, body []byte) error {
	entry := append(binary.LittleEndian.AppendUint32([]byte{kind}, uint32(len(body))), body...)
	w.sum = crc32.Update(w.sum, crc32.IEEETable, entry)
	_, err := w.out.Write(binary.LittleEndian.AppendUint32(entry, w.sum))
	return err
}

func (w *dumpWriter) head(h dumpHead) error {
	body, err := json.Marshal(h)
	if err != nil {
		return err
	}
	return w.entry(kindHead, body)
}

func (w *dumpWriter) message(m dumpMessage) error {
	prefix := binary.LittleEndian.AppendUint64(nil, m.seq)
	prefix = binary.LittleEndian.AppendUint64(prefix, uint64(m.unixNano))
	prefix = binary.LittleEndian.AppendUint32(prefix, uint32(len(m.subject)))
	prefix = binary.LittleEndian.AppendUint32(prefix, uint32(len(m.header)))
	return w.entry(kindMessage, slices.Concat(prefix, []byte(m.subject), m.header, m.data))
}

func (w *dumpWriter) foot(first uint64) error {
	return w.entry(kindFoot, binary.LittleEndian.AppendUint64(nil, first))
}

func (w *dumpWriter) end() error {
	if err := w.entry(kindEnd, nil); err != nil {
		return err
	}
	return w.out.Flush()
}

// dumpReader reads no further than the end of its dump.
type dumpReader struct {
	in     io.Reader
	sum    uint32
	offset int64
	buffer []byte
}

// readDump calls stream with each head. It must call the reader's messages once.
func readDump(in io.Reader, stream func(dumpHead, *dumpReader) error) error {
	r := &dumpReader{in: in}
	switch start, err := r.take(len(dumpMagic) + 1); {
	case err != nil:
		return err
	case !strings.HasPrefix(string(start), dumpMagic):
		return fmt.Errorf("%w: it begins like another kind of file", ErrBadDump)
	case start[len(dumpMagic)] != dumpVersion:
		return fmt.Errorf("%w: it has format %d, and this Headwater reads format %d", ErrBadDump, start[len(dumpMagic)], dumpVersion)
	}
	for {
		kind, body, err := r.entry()
		if err != nil || kind == kindEnd {
			return err
		}
		var head dumpHead
		if kind != kindHead || json.Unmarshal(body, &head) != nil || !isFolderName(head.Config.Name) {
			return r.bad("lacks a stream's description")
		}
		if err := stream(head, r); err != nil {
			return err
		}
	}
}

// messages calls each with a stream's messages, which it may not keep, and returns its foot.
func (r *dumpReader) messages(each func(dumpMessage) error) (first uint64, err error) {
	for previous := uint64(0); ; {
		kind, body, err := r.entry()
		if err != nil {
			return 0, err
		}
		if kind == kindFoot && len(body) == 8 {
			return binary.LittleEndian.Uint64(body), nil
		}
		m, ok := parseDumpMessage(body)
		if kind != kindMessage || !ok || m.seq <= previous {
			return 0, r.bad("lacks a stream's next message")
		}
		if err := each(m); err != nil {
			return 0, err
		}
		previous = m.seq
	}
}

func parseDumpMessage(body []byte) (dumpMessage, bool) {
	if len(body) < messagePrefixBytes {
		return dumpMessage{}, false
	}
	le, rest := binary.LittleEndian, body[messagePrefixBytes:]
	header := uint64(le.Uint32(body[16:]))
	data := header + uint64(le.Uint32(body[20:]))
	if data > uint64(len(rest)) {
		return dumpMessage{}, false
	}
	return dumpMessage{le.Uint64(body), int64(le.Uint64(body[8:])), string(rest[:header]), rest[header:data], rest[data:]}, true
}

func (r *dumpReader) entry() (kind byte, body []byte, err error) {
	prefix, err := r.take(entryPrefixBytes)
	if err != nil {
		return 0, nil, err
	}
	r.sum = crc32.Update(r.sum, crc32.IEEETable, prefix)
	kind, size := prefix[0], binary.LittleEndian.Uint32(prefix[1:])
	if size > maxEntryBytes {
		return 0, nil, r.bad("has an entry of impossible size")
	}
	if body, err = r.take(int(size) + crc32.Size); err != nil {
		return 0, nil, err
	}
	if r.sum = crc32.Update(r.sum, crc32.IEEETable, body[:size]); r.sum != binary.LittleEndian.Uint32(body[size:]) {
		return 0, nil, r.bad("has a wrong checksum")
	}
	return kind, body[:size], nil
}

// take returns the next bytes, which are valid until it is called again.
func (r *dumpReader) take(size int) ([]byte, error) {
	r.buffer = slices.Grow(r.buffer[:0], size)[:size]
	n, err := io.ReadFull(r.in, r.buffer)
	r.offset += int64(n)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return nil, r.bad("is cut short")
	}
	return r.buffer, err
}

func (r *dumpReader) bad(why string) error {
	return fmt.Errorf("%w: it %s at byte %d", ErrBadDump, why, r.offset)
}

// CheckDump reads a dump to its end, and no further. If it is not intact, the error is an ErrBadDump.
func CheckDump(r io.Reader) error {
	return readDump(r, func(_ dumpHead, r *dumpReader) error {
		_, err := r.messages(func(dumpMessage) error { return nil })
		return err
	})
}
