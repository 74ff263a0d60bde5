package wiretap

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/frame"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/relay"
)

// Contents is all that some links have carried.
type Contents struct {
	// The rows that were found in frames, in the relay's messages within frames, and in letters.
	Framed, Relayed, Lent int

	streams  map[uint64][]frame.Stream // By a channel's fingerprint.
	partials []batch.Schema
	route    string // Of the flow in hand.
	texts    []found[[]byte]
	numbers  []found[int64]
}

type found[T any] struct {
	where string
	value T
}

func newContents(plans []*plan.Plan) *Contents {
	c := &Contents{streams: map[uint64][]frame.Stream{}}
	for _, p := range plans {
		for _, channel := range p.Channels {
			var streams, messages []frame.Stream
			for _, receive := range channel.Streams {
				send := receive.Inputs[0]
				if streams = append(streams, frame.Stream{Schema: send.Schema, Origins: send.Raw(p.Placement)}); send.SendsPanes() {
					messages, c.partials = append(messages, frame.Stream{Schema: relay.MessageSchema}), append(c.partials, send.Schema)
				}
			}
			c.streams[p.ChannelFingerprint(channel)] = append(streams, messages...)
		}
	}
	return c
}

var inBase64 = regexp.MustCompile(`"[A-Za-z0-9+/]{8,}={0,2}"`)

func (c *Contents) text(where string, data []byte) {
	c.texts = append(c.texts, found[[]byte]{where + " from " + c.route, bytes.Clone(data)})
	for _, quoted := range inBase64.FindAll(data, -1) {
		if inner, err := base64.StdEncoding.AppendDecode(nil, quoted[1:len(quoted)-1]); err == nil {
			c.text("base64 in "+where, inner)
		}
	}
}

func (c *Contents) number(where string, n int64) {
	c.numbers = append(c.numbers, found[int64]{where + " from " + c.route, n})
}

func (c *Contents) frame(data []byte) error {
	h, err := frame.ReadHeader(data)
	if err != nil {
		return err
	}
	streams := c.streams[h.Fingerprint]
	if streams == nil {
		return errors.New("a frame is of none of the plans")
	}
	_, err = frame.NewDecoder(streams, h.Fingerprint).Decode(data, func(stream int, b *batch.Batch) error {
		if schema := streams[stream].Schema; !slices.Equal(schema.Names(), relay.MessageSchema.Names()) {
			c.Framed += c.batch("a frame", b)
			return nil
		}
		for row := range b.Len {
			piece, err := relay.OpenMessage(b.Columns[0].Text(row))
			if err == nil && len(piece) > 0 {
				err = c.piece("a relayed frame", piece, &c.Relayed)
			}
			if err != nil {
				return err
			}
		}
		return nil
	}, func(_ int, to progress.Time) error {
		c.number("a watermark", to)
		return nil
	})
	return err
}

func (c *Contents) letter(data []byte) error {
	pieces, others, err := relay.OpenLetter(data)
	for _, piece := range pieces {
		err = errors.Join(err, c.piece("a letter", piece, &c.Lent))
	}
	for _, other := range others {
		c.text("a router's letter", other)
	}
	return err
}

func (c *Contents) piece(where string, data []byte, rows *int) error {
	for _, schema := range c.partials {
		b, r := batch.New(schema), codec.NewReader(data)
		if r.Batch(b); r.Err() == nil && r.Len() == 0 {
			*rows += c.batch(where, b)
			return nil
		}
	}
	return fmt.Errorf("%s has partials of none of the plans", where)
}

func (c *Contents) batch(where string, b *batch.Batch) int {
	if b.Origin != nil {
		c.text("the origin of "+where, []byte(b.Origin.Split))
		for _, mark := range b.Origin.Marks {
			c.number("the origin of "+where, mark)
		}
	}
	for _, column := range b.Columns {
		c.text(where, column.Bytes)
		for _, n := range column.Ints {
			c.number(where, n)
		}
		for _, x := range column.Floats {
			c.number(where, int64(x))
		}
	}
	return b.Len
}

// Find says where a word was seen, or a number from least to most: as a value, in decimal, or in the
// bytes of a set or a sketch.
func (c *Contents) Find(word string, least, most int64) (places []string) {
	sought := func(n int64) bool { return least <= n && n <= most }
	for _, n := range c.numbers {
		if sought(n.value) {
			places = append(places, "a number in "+n.where)
		}
	}
	for _, t := range c.texts {
		if bytes.Contains(t.value, []byte(word)) {
			places = append(places, "a string in "+t.where)
		}
		for i := range t.value {
			if slices.ContainsFunc(readings(t.value[i:], len(strconv.FormatInt(least, 10))), sought) {
				places = append(places, "a number in "+t.where)
			}
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}

// readings returns the numbers that some bytes may begin with.
func readings(data []byte, digits int) []int64 {
	signed, _ := binary.Varint(data)
	unsigned, _ := binary.Uvarint(data)
	all := []int64{signed, int64(unsigned)}
	if len(data) >= digits && data[0] >= '1' && data[0] <= '9' {
		decimal, _ := strconv.ParseInt(string(data[:digits]), 10, 64)
		all = append(all, decimal)
	}
	if len(data) >= 8 {
		for _, word := range []uint64{binary.LittleEndian.Uint64(data), binary.BigEndian.Uint64(data)} {
			all = append(all, int64(word), int64(word^1<<63))
			if x := math.Float64frombits(word); x == math.Trunc(x) {
				all = append(all, int64(x))
			}
		}
	}
	return all
}
