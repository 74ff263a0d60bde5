package typed

import (
	"math/bits"

	"github.com/headwater/headwater/internal/batch"
)

// directCall returns a call without reflection if fn has one of the commonest signatures, or nil.
func directCall(fn any) rowCall {
	call := directFrom(fn, (*arguments).text)
	if call == nil {
		call = directFrom(fn, func(in *arguments, arg, row int) float64 { return in.columns[arg].Floats[row] })
	}
	if call == nil {
		call = directFrom(fn, func(in *arguments, arg, row int) int64 { return in.columns[arg].Ints[row] })
	}
	if call == nil && bits.UintSize == 64 { // Elsewhere the value may not fit.
		call = directFrom(fn, func(in *arguments, arg, row int) int { return int(in.columns[arg].Ints[row]) })
	}
	return call
}

func directFrom[A any](fn any, get func(in *arguments, arg, row int) A) rowCall {
	for _, call := range []rowCall{
		directTo(fn, get, putText),
		directTo(fn, get, putFloat),
		directTo(fn, get, putInt),
		directTo(fn, get, putBool),
		directTo(fn, get, func(out *batch.Column, v int) error { return putInt(out, int64(v)) }),
	} {
		if call != nil {
			return call
		}
	}
	return nil
}

func directTo[A, R any](fn any, get func(in *arguments, arg, row int) A, put func(*batch.Column, R) error) rowCall {
	switch f := fn.(type) {
	case func(A) R:
		return func(in *arguments, row int, out *batch.Column) error { return put(out, f(get(in, 0, row))) }
	case func(A, A) R:
		return func(in *arguments, row int, out *batch.Column) error {
			return put(out, f(get(in, 0, row), get(in, 1, row)))
		}
	case func(A) (R, error):
		return func(in *arguments, row int, out *batch.Column) error {
			v, err := f(get(in, 0, row))
			if err != nil {
				return err
			}
			return put(out, v)
		}
	case func(A, A) (R, error):
		return func(in *arguments, row int, out *batch.Column) error {
			v, err := f(get(in, 0, row), get(in, 1, row))
			if err != nil {
				return err
			}
			return put(out, v)
		}
	}
	return nil
}
