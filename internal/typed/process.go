package typed

import (
	"errors"
	"fmt"
	"reflect"
	"slices"
	"unsafe"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/rowtype"
	"github.com/headwater/headwater/internal/usercode"
)

// Process returns code with a state S and timers for each key. b and onB are nil if it has one
// input. shape changes with the meaning of what it saves.
func Process[K, A, B, S, U any](key *rowtype.Type[K], a *rowtype.Type[A], b *rowtype.Type[B], out *rowtype.Type[U],
	onA func(*Call[K, S, U], A) error, onB func(*Call[K, S, U], B) error, onTimer func(*Call[K, S, U]) error,
) (_ usercode.NewProcessor, shape string, err error) {
	return handlers[K, A, B, S, U]{onA: onA, onB: onB, onTimer: onTimer}.compile(key, a, b, out)
}

type handlers[K, A, B, S, U any] struct {
	onA            func(*Call[K, S, U], A) error
	onB            func(*Call[K, S, U], B) error
	onTimer, onEnd func(*Call[K, S, U]) error
}

func (h handlers[K, A, B, S, U]) compile(key *rowtype.Type[K], a *rowtype.Type[A], b *rowtype.Type[B], out *rowtype.Type[U]) (usercode.NewProcessor, string, error) {
	codec, err := rowtype.CodecOf[S]()
	if err != nil {
		return nil, "", err
	}
	return func(about usercode.Instance) usercode.Processor {
		p := &processor[K, A, B, S, U]{handlers: h, keys: key.NewDecoder(true), a: a.NewDecoder(true)}
		p.call = Call[K, S, U]{about: about, where: usercode.Where(about.Operator), out: out, hasTimer: h.onTimer != nil}
		p.call.misfit = func(_ int, reason string) { p.call.fail("it made a row that does not fit: %s", reason) }
		p.kind = &cellKind[S]{codec: codec, where: p.call.where}
		if b != nil {
			p.b = b.NewDecoder(true)
		}
		return p
	}, fmt.Sprintf("key %s, state %s", key.Shape(), codec.Shape()), nil
}

type processor[K, A, B, S, U any] struct {
	handlers[K, A, B, S, U]
	keys *rowtype.Decoder[K]
	a    *rowtype.Decoder[A]
	b    *rowtype.Decoder[B]
	kind *cellKind[S]
	call Call[K, S, U]

	as     []A
	bs     []B
	first  [1]uint32
	failed batch.Failures
}

func (p *processor[K, A, B, S, U]) Take(side int, in []*batch.Column, rows []uint32, failed *batch.Failures) {
	if side == 0 {
		p.as, _ = p.a.Decode(in, rows, failed)
	} else {
		p.bs, _ = p.b.Decode(in, rows, failed)
	}
}

func (p *processor[K, A, B, S, U]) Open(key []*batch.Column) (usercode.Cell, error) {
	p.failed = p.failed[:0]
	keys, _ := p.keys.Decode(key, p.first[:], &p.failed)
	if len(keys) == 0 {
		return nil, errors.New(p.failed[0].Reason)
	}
	return &keyCell[K, S]{kind: p.kind, key: keys[0], keyBytes: footprintOf(&keys[0])}, nil
}

func (p *processor[K, A, B, S, U]) Row(c *usercode.Call, at usercode.Cell, side, i int) error {
	if side == 0 {
		return p.call.run(c, at, func(c *Call[K, S, U]) error { return p.onA(c, p.as[i]) })
	}
	return p.call.run(c, at, func(c *Call[K, S, U]) error { return p.onB(c, p.bs[i]) })
}

func (p *processor[K, A, B, S, U]) Timer(c *usercode.Call, at usercode.Cell) error {
	if p.onTimer == nil { // An earlier version of the program has set it.
		c.Failure = "a timer has fired, but " + p.call.where + " has no function for timers any more"
		return nil
	}
	err := p.call.run(c, at, p.onTimer)
	if c.Failure != "" {
		c.Failure = "in a timer, " + c.Failure
	}
	return err
}

func (p *processor[K, A, B, S, U]) End(c *usercode.Call, at usercode.Cell) error {
	if p.onEnd == nil {
		return nil
	}
	return p.call.run(c, at, p.onEnd)
}

// keyCell is a key and its state.
type keyCell[K, S any] struct {
	state    S
	key      K
	keyBytes int
	kind     *cellKind[S]
}

// cellKind is what the cells of an instance share.
type cellKind[S any] struct {
	codec *rowtype.Codec[S]
	where string
}

// Empty looks at the bits, so that it misses nothing that the code could see, such as a zero's sign.
func (c *keyCell[K, S]) Empty() bool {
	bits := unsafe.Slice((*byte)(unsafe.Pointer(&c.state)), unsafe.Sizeof(c.state))
	return !slices.ContainsFunc(bits, func(b byte) bool { return b != 0 })
}

func (c *keyCell[K, S]) Size() int {
	return int(unsafe.Sizeof(*c)) + c.keyBytes + footprintOf(&c.state)
}

func footprintOf[T any](v *T) int { return footprint(reflect.ValueOf(v).Elem()) }

func (c *keyCell[K, S]) Save(dst []byte) (_ []byte, err error) {
	if p := usercode.Try(c.kind.where, func() { dst, err = c.kind.codec.Append(dst, &c.state) }); p != nil {
		return nil, p
	}
	return dst, err
}

func (c *keyCell[K, S]) Load(data []byte) (err error) {
	if p := usercode.Try(c.kind.where, func() { err = c.kind.codec.Read(data, &c.state) }); p != nil {
		return p
	}
	return err
}
