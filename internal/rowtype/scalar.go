package rowtype

import (
	"fmt"
	"math"
	"reflect"
	"slices"
	"time"
	"unsafe"

	"github.com/headwater/headwater/internal/batch"
)

const (
	// MaxValueBytes bounds a string or other field of a row, as a record of a file is bounded.
	MaxValueBytes = 16 << 20
	// maxColumnBytes keeps the offsets of a column within an int on any CPU.
	maxColumnBytes = 1 << 30
)

func tooLong(size, limit int) string {
	if size > limit {
		return fmt.Sprintf("it has %d bytes, and the limit is %d MiB", size, limit>>20)
	}
	return fmt.Sprintf("the values of one batch have more than %d MiB in all: make them smaller", maxColumnBytes>>20)
}

// scalars returns the conversion of a kind that one plain column holds exactly.
func scalars(kind reflect.Kind) (conversion, bool) {
	switch kind {
	case reflect.Bool:
		return bools(), true
	case reflect.Int8:
		return integers[int8](batch.TinyInt, "int8"), true
	case reflect.Int16:
		return integers[int16](batch.SmallInt, "int16"), true
	case reflect.Int32:
		return integers[int32](batch.Int, "int32"), true
	case reflect.Int64:
		return integers[int64](batch.BigInt, "int64"), true
	case reflect.Int:
		return integers[int](batch.BigInt, "int64"), true
	case reflect.Uint8:
		return integers[uint8](batch.SmallInt, "uint8"), true
	case reflect.Uint16:
		return integers[uint16](batch.Int, "uint16"), true
	case reflect.Uint32:
		return integers[uint32](batch.BigInt, "uint32"), true
	case reflect.Uint64: // The upper half wraps around, so these two are only for Stored.
		return integers[uint64](batch.BigInt, "uint64"), true
	case reflect.Uint:
		return integers[uint](batch.BigInt, "uint64"), true
	case reflect.Float32:
		return floats[float32]("float32"), true
	case reflect.Float64:
		return floats[float64]("float64"), true
	case reflect.String:
		return conversion{batch.Of(batch.String), "string", false, decodeStrings, encodeStrings}, true
	default:
		return conversion{}, false
	}
}

// extend adds n values, and returns them.
func extend[T any](values *[]T, n int) []T {
	base := len(*values)
	*values = slices.Grow(*values, n)[:base+n]
	return (*values)[base:]
}

func bools() conversion {
	return conversion{batch.Of(batch.Bool), "bool", true, func(dst slots, src *batch.Column, rows []uint32, _ bool, _ *problems) {
		ints := src.Ints
		for i, row := range rows {
			*(*bool)(dst.at(i)) = ints[row] != 0
		}
	}, encodeIntegers[uint8]}
}

type (
	signed interface {
		int | int8 | int16 | int32 | int64
	}
	unsigned interface {
		uint | uint8 | uint16 | uint32 | uint64
	}
)

func integers[I signed | unsigned](kind batch.Kind, shape string) conversion {
	return conversion{batch.Of(kind), shape, true, decodeIntegers[I], encodeIntegers[I]}
}

func decodeIntegers[I signed | unsigned](dst slots, src *batch.Column, rows []uint32, _ bool, p *problems) {
	ints := src.Ints
	for i, row := range rows {
		n := ints[row]
		*(*I)(dst.at(i)) = I(n)
		if int64(I(n)) != n {
			p.add(i, fmt.Sprintf("%d does not fit %T: use a wider type", n, I(0)))
		}
	}
}

func encodeIntegers[I signed | unsigned](dst *batch.Column, src slots, bad []problem) []problem {
	out := extend(&dst.Ints, src.count)
	for i := range out {
		out[i] = int64(*(*I)(src.at(i)))
	}
	return bad
}

func floats[F float32 | float64](shape string) conversion {
	return conversion{batch.Of(batch.Double), shape, true, decodeFloats[F], encodeFloats[F]}
}

func decodeFloats[F float32 | float64](dst slots, src *batch.Column, rows []uint32, _ bool, p *problems) {
	values := src.Floats
	for i, row := range rows {
		f := values[row]
		*(*F)(dst.at(i)) = F(f)
		if unsafe.Sizeof(F(0)) == 4 && math.IsInf(float64(F(f)), 0) && !math.IsInf(f, 0) {
			p.add(i, fmt.Sprintf("%g does not fit float32: use float64", f))
		}
	}
}

func encodeFloats[F float32 | float64](dst *batch.Column, src slots, bad []problem) []problem {
	out := extend(&dst.Floats, src.count)
	for i := range out {
		out[i] = float64(*(*F)(src.at(i)))
	}
	return bad
}

func times() conversion {
	return conversion{batch.Type{Kind: batch.Timestamp, Precision: 6}, "timestamp", true, decodeTimes, encodeTimes}
}

func decodeTimes(dst slots, src *batch.Column, rows []uint32, _ bool, _ *problems) {
	ints := src.Ints
	for i, row := range rows {
		*(*time.Time)(dst.at(i)) = time.UnixMicro(ints[row]).UTC()
	}
}

func encodeTimes(dst *batch.Column, src slots, bad []problem) []problem {
	out := extend(&dst.Ints, src.count)
	for i := range out {
		t := (*time.Time)(src.at(i))
		seconds := t.Unix()
		out[i] = seconds*1e6 + int64(uint32(t.Nanosecond())/1e3)
		if seconds < batch.MinTimestamp/1e6 || seconds > batch.MaxTimestamp/1e6 {
			bad = append(bad, problem{i, fmt.Sprintf("the year %d is not from 1 to 9999", t.UTC().Year())})
		}
	}
	return bad
}

func durations() conversion {
	return conversion{batch.Of(batch.Interval), "interval", true, decodeDurations, encodeDurations}
}

func decodeDurations(dst slots, src *batch.Column, rows []uint32, _ bool, p *problems) {
	for i, row := range rows {
		micros := src.Ints[row]
		*(*time.Duration)(dst.at(i)) = time.Duration(micros) * time.Microsecond
		if micros < math.MinInt64/1000 || micros > math.MaxInt64/1000 {
			p.add(i, "the interval is longer than the 292 years of a time.Duration")
		}
	}
}

func encodeDurations(dst *batch.Column, src slots, bad []problem) []problem {
	out := extend(&dst.Ints, src.count)
	for i := range out {
		out[i] = (*time.Duration)(src.at(i)).Microseconds()
	}
	return bad
}

// sparse is how many rows there may be from the first that is wanted to the last, for each that is
// wanted, for one copy of them all to be quicker than a copy of each.
const sparse = 8

func decodeStrings(dst slots, src *batch.Column, rows []uint32, own bool, _ *problems) {
	if own {
		for i, row := range rows {
			*(*string)(dst.at(i)) = string(src.Text(int(row)))
		}
		return
	}
	first, last := slices.Min(rows), slices.Max(rows)
	if int(last-first) > sparse*len(rows) {
		size := 0
		for _, row := range rows {
			size += len(src.Text(int(row)))
		}
		all := make([]byte, 0, size)
		for i, row := range rows {
			if text := src.Text(int(row)); len(text) > 0 {
				all = append(all, text...)
				*(*string)(dst.at(i)) = unsafe.String(&all[len(all)-len(text)], len(text))
			}
		}
		return
	}
	ends := src.Ends
	base := ends[first] - uint32(len(src.Text(int(first))))
	all := string(src.Bytes[base:ends[last]])
	for i, row := range rows {
		start := uint32(0)
		if row > 0 {
			start = ends[row-1]
		}
		*(*string)(dst.at(i)) = all[start-base : ends[row]-base]
	}
}

func encodeStrings(dst *batch.Column, src slots, bad []problem) []problem {
	ends, all := extend(&dst.Ends, src.count), dst.Bytes
	for i := range ends {
		switch text, at := *(*string)(src.at(i)), len(all); {
		case len(text) > MaxValueBytes || at+len(text) > maxColumnBytes:
			bad = append(bad, problem{i, tooLong(len(text), MaxValueBytes)})
		case len(text) >= 8 && len(text) <= 16 && at+len(text) <= cap(all): // Two moves that overlap spare most keys a call.
			all = all[:at+len(text)]
			from := unsafe.Slice(unsafe.StringData(text), len(text))
			*(*[8]byte)(all[at:]), *(*[8]byte)(all[len(all)-8:]) = [8]byte(from), [8]byte(from[len(from)-8:])
		default:
			all = append(all, text...)
		}
		ends[i] = uint32(len(all))
	}
	dst.Bytes = all
	return bad
}
