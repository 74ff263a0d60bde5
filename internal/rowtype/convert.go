package rowtype

import (
	"bytes"
	"fmt"
	"reflect"
	"strconv"
	"unsafe"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/scalar"
)

// conversion moves the values of one Go type to and from a column.
type conversion struct {
	typ      batch.Type
	shape    string
	required bool
	// decode fills a slot, which is zero, for each of rows. It takes a NULL for no problem.
	decode func(dst slots, src *batch.Column, rows []uint32, own bool, p *problems)
	// encode adds a row for each slot, even for those that it appends to bad.
	encode func(dst *batch.Column, src slots, bad []problem) []problem
}

func rowConversion(t reflect.Type, path string) (conversion, error) {
	switch kind := t.Kind(); {
	case t == timeType:
		return times(), nil
	case t == durationType:
		return durations(), nil
	case kind == reflect.Pointer && t.Elem().Kind() != reflect.Pointer:
		c, err := rowConversion(t.Elem(), path)
		return pointers(t.Elem(), c), err
	case textMethods.on(t):
		return textValues(t), nil
	case jsonMethods.on(t):
		return jsonValues(t, path)
	case isTime(t):
		return times(), nil
	case isBytes(t):
		return byteSlices(), nil
	case kind == reflect.Uint64:
		return decimals[uint64](), nil
	case kind == reflect.Uint:
		return decimals[uint](), nil
	}
	if c, ok := scalars(t.Kind()); ok {
		return c, nil
	}
	return jsonValues(t, path)
}

func storedConversion(t reflect.Type, path string) (conversion, error) {
	if c, ok := scalars(t.Kind()); ok && !isOpaque(t) {
		return c, nil
	}
	c, shape, err := compile(t, path)
	if err != nil {
		return conversion{}, err
	}
	// The Codec has a limit of its own.
	return each(batch.Binary, shape, true, maxColumnBytes, func(dst []byte, p unsafe.Pointer) ([]byte, bool, error) {
		dst, err := c.appendWhole(dst, p)
		return dst, false, err
	}, c.readWhole), nil
}

// pointers makes a column nullable.
func pointers(elem reflect.Type, c conversion) conversion {
	slice := reflect.SliceOf(elem)
	return conversion{
		typ: c.typ, shape: "*" + c.shape,
		decode: func(dst slots, src *batch.Column, rows []uint32, own bool, p *problems) {
			if own || c.typ.Form != batch.Text {
				for i, row := range rows {
					if src.IsNull(int(row)) {
						continue
					}
					value, known := reflect.New(elem).UnsafePointer(), len(p.list)
					c.decode(slots{first: value, count: 1}, src, rows[i:i+1], true, p)
					*(*unsafe.Pointer)(dst.at(i)) = value
					reindex(p.list[known:], i)
				}
				return
			}
			values := slots{reflect.MakeSlice(slice, len(rows), len(rows)).UnsafePointer(), elem.Size(), len(rows)}
			c.decode(values, src, rows, false, p)
			for i, row := range rows {
				if !src.IsNull(int(row)) {
					*(*unsafe.Pointer)(dst.at(i)) = values.at(i)
				}
			}
		},
		encode: func(dst *batch.Column, src slots, bad []problem) []problem {
			for i := range src.count {
				value, known := *(*unsafe.Pointer)(src.at(i)), len(bad)
				if value == nil {
					dst.AppendNull()
					continue
				}
				bad = c.encode(dst, slots{first: value, count: 1}, bad)
				reindex(bad[known:], i)
			}
			return bad
		},
	}
}

func reindex(list []problem, index int) {
	for i := range list {
		list[i].index = index
	}
}

// each makes a STRING column of functions that take one value at a time. When write fails or
// returns null, what it has appended is dropped.
func each(form batch.Form, shape string, required bool, limit int,
	write func(dst []byte, p unsafe.Pointer) (_ []byte, null bool, _ error), read func(data []byte, p unsafe.Pointer) error,
) conversion {
	return conversion{
		typ: batch.Type{Kind: batch.String, Form: form}, shape: shape, required: required,
		decode: func(dst slots, src *batch.Column, rows []uint32, _ bool, p *problems) {
			for i, row := range rows {
				if src.IsNull(int(row)) {
					continue
				}
				if err := read(src.Text(int(row)), dst.at(i)); err != nil {
					p.add(i, err.Error())
				}
			}
		},
		encode: func(dst *batch.Column, src slots, bad []problem) []problem {
			for i := range src.count {
				data, null, err := write(dst.Bytes, src.at(i))
				switch size := len(data) - len(dst.Bytes); {
				case err != nil:
					bad = append(bad, problem{i, err.Error()})
				case null:
					dst.SetNull(len(dst.Ends))
				case size > limit || len(data) > maxColumnBytes:
					bad = append(bad, problem{i, tooLong(size, limit)})
				default:
					dst.Bytes = data
				}
				dst.EndText()
			}
			return bad
		},
	}
}

func byteSlices() conversion {
	return each(batch.Binary, "bytes", false, MaxValueBytes, func(dst []byte, p unsafe.Pointer) ([]byte, bool, error) {
		return append(dst, *(*[]byte)(p)...), *(*[]byte)(p) == nil, nil
	}, func(data []byte, p unsafe.Pointer) error {
		*(*[]byte)(p) = append([]byte{}, data...)
		return nil
	})
}

// decimals holds numbers that BIGINT cannot, as JSON.
func decimals[U uint | uint64]() conversion {
	return each(batch.JSON, "decimal", true, MaxValueBytes, func(dst []byte, p unsafe.Pointer) ([]byte, bool, error) {
		return strconv.AppendUint(dst, uint64(*(*U)(p)), 10), false, nil
	}, func(data []byte, p unsafe.Pointer) error {
		// Like other numbers in the formats, it may be in quotes or be written as 1e3.
		text := bytes.Trim(data, `"`)
		n, err := strconv.ParseUint(string(text), 10, 64)
		if err != nil {
			if whole, ok := scalar.ParseWhole(text); ok && whole >= 0 {
				n, err = uint64(whole), nil
			}
		}
		if err != nil || uint64(U(n)) != n {
			return fmt.Errorf("expected a whole number from 0 to %d, found %.48q", ^U(0), data)
		}
		*(*U)(p) = U(n)
		return nil
	})
}

func textValues(t reflect.Type) conversion {
	return each(batch.Text, "text", !takesNull(t), MaxValueBytes, func(dst []byte, p unsafe.Pointer) ([]byte, bool, error) {
		if isNil(t, p) {
			return dst, true, nil
		}
		text, err := textMethods.marshal(t, p)
		return append(dst, text...), false, err
	}, func(data []byte, p unsafe.Pointer) error { return textMethods.unmarshal(t, p, data) })
}

func takesNull(t reflect.Type) bool { return t.Kind() == reflect.String || canBeNil(t) }

func canBeNil(t reflect.Type) bool {
	kind := t.Kind()
	return kind == reflect.Slice || kind == reflect.Map || kind == reflect.Interface || kind == reflect.Pointer
}

func isNil(t reflect.Type, p unsafe.Pointer) bool {
	return canBeNil(t) && reflect.NewAt(t, p).Elem().IsNil()
}
