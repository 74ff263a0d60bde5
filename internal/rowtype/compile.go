package rowtype

import (
	"encoding/binary"
	"fmt"
	"reflect"
	"strings"
	"unsafe"
)

// compiler makes the coder of a type, and describes its encoding.
type compiler struct {
	known ancestors[reflect.Type, coder]
	shape strings.Builder
}

// ancestors holds the types being described, and for good those found to be recursive: to describe
// each again wherever it occurs would take time exponential in their number.
type ancestors[K comparable, V any] map[K]*ancestor[V]

type ancestor[V any] struct {
	value     V
	at        int // Where its description starts.
	recursive bool
}

// visit returns a value for key. It calls describe to fill it, or refers to an earlier description.
func (known ancestors[K, V]) visit(key K, shape *strings.Builder, describe func(*V) error) (*V, error) {
	if a, ok := known[key]; ok {
		a.recursive = true
		fmt.Fprintf(shape, "^%d", a.at)
		return &a.value, nil
	}
	a := &ancestor[V]{at: shape.Len()}
	known[key] = a
	err := describe(&a.value)
	if !a.recursive {
		delete(known, key)
	}
	return &a.value, err
}

func compile(t reflect.Type, path string) (_ *coder, shape string, _ error) {
	c := compiler{known: ancestors[reflect.Type, coder]{}}
	root, err := c.coder(t, path)
	return root, c.shape.String(), err
}

// builderType points to itself, which would show only when a value is written.
var builderType = reflect.TypeFor[strings.Builder]()

// isOpaque reports whether t is not stored by its kind or its fields.
func isOpaque(t reflect.Type) bool {
	return isTime(t) || t == builderType || binaryMethods.on(t) || gobMethods.on(t)
}

func (c *compiler) coder(t reflect.Type, path string) (*coder, error) {
	return c.known.visit(t, &c.shape, func(made *coder) (err error) {
		*made, err = c.build(t, path)
		return err
	})
}

func (c *compiler) build(t reflect.Type, path string) (coder, error) {
	if isTime(t) {
		c.shape.WriteString("time")
		return coder{writeTime, readTime}, nil
	}
	for _, m := range []*methods{binaryMethods, gobMethods} {
		if m.on(t) {
			name, _, _ := strings.Cut(t.Name(), "[")
			fmt.Fprintf(&c.shape, "%s(%s)", m.writeName, name)
			return methodCoder(t, m, path), nil
		}
	}
	if plain, ok := scalarCoders[t.Kind()]; ok {
		c.shape.WriteString(kindShape(t.Kind()))
		return plain, nil
	}
	switch kind := t.Kind(); {
	case t == builderType:
		return coder{}, fmt.Errorf("%s is a strings.Builder, which cannot be copied or stored: use a []byte", path)
	case kind == reflect.Struct:
		return c.structure(t, path)
	case kind == reflect.Array:
		fmt.Fprintf(&c.shape, "[%d]", t.Len())
		elem, err := c.coder(t.Elem(), path+"[]")
		return arrayCoder(t, elem), err
	case kind == reflect.Slice:
		c.shape.WriteString("[]")
		elem, err := c.coder(t.Elem(), path+"[]")
		return sliceCoder(t, elem), err
	case kind == reflect.Pointer:
		c.shape.WriteString("*")
		elem, err := c.coder(t.Elem(), path)
		return pointerCoder(t, elem), err
	case kind == reflect.Map:
		if t.Key().Kind() == reflect.Pointer {
			return coder{}, fmt.Errorf("%s has pointers as keys, which would be other keys once restored: use the values", path)
		}
		c.shape.WriteString("map ")
		key, err := c.coder(t.Key(), path+"[key]")
		if err != nil {
			return coder{}, err
		}
		c.shape.WriteString(" ")
		elem, err := c.coder(t.Elem(), path+"[]")
		return mapCoder(t, key, elem, path), err
	default:
		return coder{}, fmt.Errorf("%s has type %s, which cannot be stored: use plain data of a concrete type, "+
			"give what holds it MarshalBinary and UnmarshalBinary, or leave it out with the tag `headwater:\"-\"`", path, t)
	}
}

func (c *compiler) structure(t reflect.Type, path string) (coder, error) {
	type part struct {
		*coder
		offset uintptr
	}
	var parts []part
	c.shape.WriteString("{")
	for _, f := range storedFields(t) {
		fmt.Fprintf(&c.shape, " %s ", snakeCase(f.Name))
		field, err := c.coder(f.Type, path+"."+f.Name)
		if err != nil {
			return coder{}, err
		}
		parts = append(parts, part{field, f.Offset})
	}
	c.shape.WriteString("}")
	return coder{func(w *writer, p unsafe.Pointer) {
		for _, f := range parts {
			f.write(w, unsafe.Add(p, f.offset))
		}
	}, func(r *reader, p unsafe.Pointer) {
		for _, f := range parts {
			f.read(r, unsafe.Add(p, f.offset))
		}
	}}, nil
}

// leastBytes returns a size that no encoding of a t is below, not counting what it refers to.
func leastBytes(t reflect.Type) int {
	switch {
	case isOpaque(t):
		return 1
	case t.Kind() == reflect.Array:
		return t.Len() * leastBytes(t.Elem())
	case t.Kind() == reflect.Struct:
		sum := 0
		for _, f := range storedFields(t) {
			sum += leastBytes(f.Type)
		}
		return sum
	default:
		return 1
	}
}

var scalarCoders = map[reflect.Kind]coder{
	reflect.Bool: {writeByte, func(r *reader, p unsafe.Pointer) { *(*bool)(p) = r.below(2) == 1 }},
	reflect.Int:  signedCoder[int](), reflect.Int8: signedCoder[int8](), reflect.Int16: signedCoder[int16](),
	reflect.Int32: signedCoder[int32](), reflect.Int64: signedCoder[int64](),
	reflect.Uint: unsignedCoder[uint](), reflect.Uint8: {writeByte, readByte}, reflect.Uint16: unsignedCoder[uint16](),
	reflect.Uint32: unsignedCoder[uint32](), reflect.Uint64: unsignedCoder[uint64](),
	reflect.Float32: {write32, read32}, reflect.Float64: {write64, read64},
	reflect.Complex64:  arrayCoder(reflect.TypeFor[[2]float32](), &coder{write32, read32}),
	reflect.Complex128: arrayCoder(reflect.TypeFor[[2]float64](), &coder{write64, read64}),
	reflect.String: {
		func(w *writer, p unsafe.Pointer) { w.text(*(*string)(p)) },
		func(r *reader, p unsafe.Pointer) { *(*string)(p) = string(r.text()) },
	},
}

const misfit = "the stored number %d does not fit %T here: use a type of 64 bits"

func signedCoder[I signed]() coder {
	return coder{func(w *writer, p unsafe.Pointer) { w.int(int64(*(*I)(p))) }, func(r *reader, p unsafe.Pointer) {
		n := r.int()
		if *(*I)(p) = I(n); int64(I(n)) != n {
			r.fail(fmt.Errorf(misfit, n, I(0)))
		}
	}}
}

func unsignedCoder[U unsigned]() coder {
	return coder{func(w *writer, p unsafe.Pointer) { w.uint(uint64(*(*U)(p))) }, func(r *reader, p unsafe.Pointer) {
		n := r.uint()
		if *(*U)(p) = U(n); uint64(U(n)) != n {
			r.fail(fmt.Errorf(misfit, n, U(0)))
		}
	}}
}

func writeByte(w *writer, p unsafe.Pointer) { w.data = append(w.data, *(*byte)(p)) }

func readByte(r *reader, p unsafe.Pointer) {
	if b := r.take(1); b != nil {
		*(*byte)(p) = b[0]
	}
}

func write32(w *writer, p unsafe.Pointer) {
	w.data = binary.LittleEndian.AppendUint32(w.data, *(*uint32)(p))
}

func read32(r *reader, p unsafe.Pointer) {
	if b := r.take(4); b != nil {
		*(*uint32)(p) = binary.LittleEndian.Uint32(b)
	}
}

func write64(w *writer, p unsafe.Pointer) {
	w.data = binary.LittleEndian.AppendUint64(w.data, *(*uint64)(p))
}

func read64(r *reader, p unsafe.Pointer) {
	if b := r.take(8); b != nil {
		*(*uint64)(p) = binary.LittleEndian.Uint64(b)
	}
}

func methodCoder(t reflect.Type, m *methods, path string) coder {
	return coder{func(w *writer, p unsafe.Pointer) {
		data, err := m.marshal(t, p)
		if err != nil {
			w.fail(fmt.Errorf("writing %s: %w", path, err))
		}
		w.uint(uint64(len(data)))
		w.data = append(w.data, data...)
	}, func(r *reader, p unsafe.Pointer) {
		if data := r.text(); r.err == nil {
			if err := m.unmarshal(t, p, data); err != nil {
				r.fail(fmt.Errorf("reading %s: %w", path, err))
			}
		}
	}}
}
