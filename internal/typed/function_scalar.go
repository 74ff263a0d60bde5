package typed

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/headwater/headwater/internal/batch"
)

// sqlScalar is the SQL type of a function's parameter or result. It is what a field of the same Go
// type has, but that uint and uint64 are BIGINT.
type sqlScalar struct{ batch.Type }

var scalarKinds = map[reflect.Kind]batch.Kind{
	reflect.Bool: batch.Bool, reflect.String: batch.String, reflect.Float32: batch.Double, reflect.Float64: batch.Double,
	reflect.Int8: batch.TinyInt, reflect.Int16: batch.SmallInt, reflect.Int32: batch.Int, reflect.Int64: batch.BigInt, reflect.Int: batch.BigInt,
	reflect.Uint8: batch.SmallInt, reflect.Uint16: batch.Int, reflect.Uint32: batch.BigInt, reflect.Uint64: batch.BigInt, reflect.Uint: batch.BigInt,
}

func sqlScalarOf(declared reflect.Type) (sqlScalar, error) {
	t := declared
	if t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	kind, plain := scalarKinds[t.Kind()]
	switch {
	case t == reflect.TypeFor[time.Time]():
		return sqlScalar{batch.Type{Kind: batch.Timestamp, Precision: 6}}, nil
	case t == reflect.TypeFor[time.Duration]():
		return sqlScalar{batch.Of(batch.Interval)}, nil
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return sqlScalar{batch.Type{Kind: batch.String, Form: batch.Binary}}, nil
	case plain:
		return sqlScalar{batch.Of(kind)}, nil
	}
	return sqlScalar{}, fmt.Errorf("is %s, for which SQL has no type; "+
		"use a bool, a number, a string, []byte, time.Time or time.Duration, or a pointer to one", declared)
}

// set puts an argument in v, and reports whether it fits.
func (s sqlScalar) set(v reflect.Value, in *arguments, arg, row int) bool {
	c := in.columns[arg]
	if v.Kind() == reflect.Pointer {
		if c.IsNull(row) {
			v.SetZero()
			return true
		}
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch {
	case s.Form == batch.Binary:
		v.SetBytes(slices.Clone(c.Text(row)))
	case s.Kind == batch.String:
		v.SetString(in.text(arg, row))
	case s.Kind == batch.Double:
		v.SetFloat(c.Floats[row])
		return !v.OverflowFloat(c.Floats[row])
	case s.Kind == batch.Bool:
		v.SetBool(c.Ints[row] != 0)
	case s.Kind == batch.Timestamp:
		*v.Addr().Interface().(*time.Time) = time.UnixMicro(c.Ints[row]).UTC()
	case s.Kind == batch.Interval:
		v.SetInt(c.Ints[row] * int64(time.Microsecond))
		return v.Int()/int64(time.Microsecond) == c.Ints[row]
	case v.CanUint():
		v.SetUint(uint64(c.Ints[row]))
		return c.Ints[row] >= 0 && !v.OverflowUint(uint64(c.Ints[row]))
	default:
		v.SetInt(c.Ints[row])
		return !v.OverflowInt(c.Ints[row])
	}
	return true
}

// put appends a result, unless it does not fit.
func (s sqlScalar) put(out *batch.Column, v reflect.Value) error {
	if v.Kind() == reflect.Pointer {
		if v.IsNil() {
			out.AppendNull()
			return nil
		}
		v = v.Elem()
	}
	switch {
	case s.Form == batch.Binary:
		return putText(out, string(v.Bytes()))
	case s.Kind == batch.String:
		return putText(out, v.String())
	case s.Kind == batch.Double:
		return putFloat(out, v.Float())
	case s.Kind == batch.Bool:
		return putBool(out, v.Bool())
	case s.Kind == batch.Timestamp:
		t := v.Interface().(time.Time).UTC()
		if t.Year() < 1 || t.Year() > 9999 {
			return errors.New("a result outside the years 0001 to 9999")
		}
		return putInt(out, t.UnixMicro())
	case s.Kind == batch.Interval:
		return putInt(out, time.Duration(v.Int()).Microseconds())
	case !v.CanUint():
		return putInt(out, v.Int())
	case v.Uint() > math.MaxInt64:
		return errors.New("a result too large for BIGINT")
	default:
		return putInt(out, int64(v.Uint()))
	}
}

func putText(out *batch.Column, v string) error {
	switch {
	case len(v) > maxResultBytes:
		return errors.New("string longer than 16 MiB")
	case len(out.Bytes)+len(v) > maxResultColumnBytes:
		return errors.New("more than 1 GiB of strings for one batch")
	}
	out.Bytes = append(out.Bytes, v...)
	out.EndText()
	return nil
}

func putFloat(out *batch.Column, v float64) error {
	out.Floats = append(out.Floats, v)
	return nil
}

func putInt(out *batch.Column, v int64) error {
	out.Ints = append(out.Ints, v)
	return nil
}

func putBool(out *batch.Column, v bool) error {
	if v {
		return putInt(out, 1)
	}
	return putInt(out, 0)
}
