package expr

func logicOperators() []definition {
	const test = "BOOLEAN -> BOOLEAN"
	isFalse := truthTest(1, 0)
	return []definition{
		{names: "AND", signature: "BOOLEAN, BOOLEAN... -> BOOLEAN", run: connective(0), lazy: true},
		{names: "OR", signature: "BOOLEAN, BOOLEAN... -> BOOLEAN", run: connective(1), lazy: true},
		{names: "NOT", signature: test, run: func(n *node) { isFalse(n); n.applyNulls() }},
		{names: "IS TRUE", signature: test, run: truthTest(0, 0)},
		{names: "IS NOT TRUE", signature: test, run: truthTest(1, 1)},
		{names: "IS FALSE", signature: test, run: isFalse},
		{names: "IS NOT FALSE", signature: test, run: truthTest(0, 1)},
		{names: "IS NULL", signature: "T -> BOOLEAN", run: nullTest(1)},
		{names: "IS NOT NULL", signature: "T -> BOOLEAN", run: nullTest(0)},
	}
}

// connective makes AND or OR. A row is settled by the first operand that has the decisive value,
// and does not need the later ones. A row that none settles is NULL if any operand is.
func connective(decisive int64) kernel {
	return func(n *node) {
		out, flip := resize(&n.out.Ints, n.batch.Len), decisive^1
		setAll(out, flip)
		for arg := range n.args {
			v := n.evalWhere(arg, stateOf[[]bool](n), func(need []bool) {
				for i := range need {
					need[i] = out[i] != decisive
				}
			})
			values, mask := v.Ints, v.mask
			switch {
			case decisive == 1:
				for i := range out {
					out[i] |= values[i&mask]
				}
			case v.HasNulls():
				for i := range out {
					out[i] &= values[i&mask] | bit(v.isNull(i))
				}
			default:
				for i := range out {
					out[i] &= values[i&mask]
				}
			}
		}
		n.inheritNulls(n.in)
		for i, null := range n.out.Nulls {
			unknown := bit(null) & (out[i] ^ decisive)
			n.out.Nulls[i], out[i] = unknown != 0, out[i]&^unknown
		}
	}
}

// truthTest gives its operand XOR flip, and ifNull for a NULL.
func truthTest(flip, ifNull int64) kernel {
	return func(n *node) {
		out, values, mask := resize(&n.out.Ints, n.batch.Len), n.in[0].Ints, n.in[0].mask
		for i := range out {
			out[i] = values[i&mask] ^ flip
		}
		setWhereNull(out, n.in[0], ifNull)
	}
}

func nullTest(ifNull int64) kernel {
	return func(n *node) {
		setAll(resize(&n.out.Ints, n.batch.Len), ifNull^1)
		setWhereNull(n.out.Ints, n.in[0], ifNull)
	}
}

func setWhereNull(out []int64, v vector, value int64) {
	if !v.HasNulls() {
		return
	}
	for i := range out {
		out[i] ^= (out[i] ^ value) & bit(v.isNull(i))
	}
}
