package aggregate_test

import (
	"cmp"
	"math"
	"math/big"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec/codectest"
)

// call is an aggregate as a query names it.
type call struct {
	name     string
	distinct bool
	args     batch.Schema
}

// reference computes a call from its definition, in exact arithmetic. It also reports an overflow.
func (c call) reference(rows [][]batch.Value) (_ batch.Value, overflow bool) {
	var values []batch.Value
	count, seen := 0, map[string]bool{}
	for _, row := range rows {
		key := ""
		for _, v := range row {
			key += codectest.Cell(codectest.Normal(v))
		}
		repeat := c.distinct && seen[key] && c.name != "MIN" && c.name != "MAX"
		if seen[key] = true; !repeat && !slices.ContainsFunc(row, func(v batch.Value) bool { return v.Null }) {
			values = append(values, row...)
			count++
		}
	}
	switch {
	case c.name == "COUNT":
		return batch.Value{Int: int64(count)}, false
	case count == 0:
		return batch.Value{Null: true}, false
	case c.name == "MIN":
		return slices.MinFunc(values, compare), false
	case c.name == "MAX":
		return slices.MaxFunc(values, compare), false
	case c.name == "SUM" || c.name == "AVG":
		return referenceSum(values, c.name == "AVG")
	default:
		return referenceSpread(values, !strings.HasSuffix(c.name, "POP"), strings.HasPrefix(c.name, "STDDEV")), false
	}
}

func compare(a, b batch.Value) int {
	if math.IsNaN(a.Float) || math.IsNaN(b.Float) {
		return cmp.Compare(b.Float, a.Float) // cmp puts NaN first.
	}
	return cmp.Or(cmp.Compare(a.Int, b.Int), strings.Compare(a.Text, b.Text),
		cmp.Compare(a.Float, b.Float), cmp.Compare(math.Copysign(1, a.Float), math.Copysign(1, b.Float)))
}

// number has room for any sum of squares of doubles.
func number() *big.Float { return new(big.Float).SetPrec(5000) }

// moments returns the sums of the finite values and of their squares, and the sum of the others.
func moments(values []batch.Value) (sum, squares *big.Float, unbounded float64) {
	sum, squares = number(), number()
	for _, v := range values {
		if math.IsNaN(v.Float) || math.IsInf(v.Float, 0) {
			unbounded += v.Float
			continue
		}
		x := number().SetInt64(v.Int)
		x.Add(x, big.NewFloat(v.Float))
		sum.Add(sum, x)
		squares.Add(squares, number().Mul(x, x))
	}
	return sum, squares, unbounded
}

func quotient(x *big.Float, n float64) float64 {
	f, _ := number().Quo(x, big.NewFloat(n)).Float64()
	return f
}

func referenceSum(values []batch.Value, average bool) (_ batch.Value, overflow bool) {
	sum, _, unbounded := moments(values)
	switch kind := values[0].Type.Kind; {
	case average:
		return batch.Value{Float: quotient(sum, float64(len(values))) + unbounded}, false
	case kind == batch.Double:
		return batch.Value{Float: quotient(sum, 1) + unbounded}, false
	default:
		total, accuracy := sum.Int64()
		if least, greatest := kind.Range(); accuracy != big.Exact || total < least || total > greatest {
			return batch.Value{Null: true}, true
		}
		return batch.Value{Int: total}, false
	}
}

func referenceSpread(values []batch.Value, sample, root bool) batch.Value {
	n, freedom := float64(len(values)), float64(len(values))
	if sample {
		freedom--
	}
	sum, squares, unbounded := moments(values)
	if freedom == 0 {
		return batch.Value{Null: true}
	}
	if unbounded != 0 {
		return batch.Value{Float: math.NaN()}
	}
	squares.Mul(squares, big.NewFloat(n))
	variance := quotient(squares.Sub(squares, number().Mul(sum, sum)), n*freedom)
	if root {
		return batch.Value{Float: math.Sqrt(variance)}
	}
	return batch.Value{Float: variance}
}
