package syntax

import (
	"fmt"
	"math"
	"strconv"

	"github.com/headwater/headwater/internal/batch"
)

const (
	defaultPrecision = 6
	maxPrecision     = 9
)

func (p *parser) dataType() batch.Type {
	t := p.scalarType()
	if p.at("ARRAY") || p.at("MULTISET") {
		p.unsupported(p.pos(), "the type "+p.token().key, flatColumns)
	}
	return t
}

const flatColumns = "declare only columns that hold one value; fields that a table leaves out are skipped"

func (p *parser) scalarType() batch.Type {
	pos, key := p.pos(), p.token().key
	var kind batch.Kind
	switch key {
	case "BOOLEAN":
		kind = batch.Bool
	case "TINYINT":
		kind = batch.TinyInt
	case "SMALLINT":
		kind = batch.SmallInt
	case "INT", "INTEGER":
		kind = batch.Int
	case "BIGINT":
		kind = batch.BigInt
	case "FLOAT", "REAL", "DOUBLE":
		kind = batch.Double
	case "STRING", "VARCHAR", "CHAR":
		kind = batch.String
	case "TIMESTAMP", "TIMESTAMP_LTZ":
		return p.timestampType()
	case "DECIMAL", "DEC", "NUMERIC":
		p.unsupported(pos, "the type "+key, "use DOUBLE, or count the smallest unit in a BIGINT")
	case "DATE", "TIME":
		p.unsupported(pos, "the type "+key, "use TIMESTAMP or STRING")
	case "BYTES", "BINARY", "VARBINARY", "RAW", "VARIANT":
		p.unsupported(pos, "the type "+key, "use STRING")
	case "ROW", "ARRAY", "MAP", "MULTISET":
		p.unsupported(pos, "the type "+key, flatColumns)
	case "INTERVAL":
		p.unsupported(pos, "INTERVAL as a declared type", "count seconds in a BIGINT, and use TIMESTAMPADD or TIMESTAMPDIFF")
	case "TEXT":
		p.expected("a type", "did you mean STRING?")
	case "LONG":
		p.expected("a type", "did you mean BIGINT?")
	case "DATETIME":
		p.expected("a type", "did you mean TIMESTAMP?")
	default:
		p.expected("a type", p.misspelt("the types are BOOLEAN, TINYINT, SMALLINT, INT, BIGINT, DOUBLE, STRING and TIMESTAMP",
			"BOOLEAN", "TINYINT", "SMALLINT", "INT", "INTEGER", "BIGINT", "FLOAT", "DOUBLE", "STRING", "VARCHAR", "TIMESTAMP"))
	}
	p.advance()
	switch key {
	case "DOUBLE":
		p.accept("PRECISION")
	case "VARCHAR", "CHAR":
		p.typeParameter("a length", 0, 1, math.MaxInt32)
	}
	return batch.Of(kind)
}

func (p *parser) timestampType() batch.Type {
	p.advance()
	precision := p.typeParameter("a precision", defaultPrecision, 0, maxPrecision)
	switch {
	case p.at("WITH", "TIME"):
		p.unsupported(p.pos(), "TIMESTAMP WITH TIME ZONE", "use TIMESTAMP: it is an instant, and reads times that have an offset")
	case p.at("WITH"):
		p.expect("WITH", "LOCAL", "TIME", "ZONE")
	case p.at("WITHOUT"):
		p.expect("WITHOUT", "TIME", "ZONE")
	}
	return batch.Type{Kind: batch.Timestamp, Precision: uint8(precision)}
}

// typeParameter parses a number in parentheses, if there is one.
func (p *parser) typeParameter(what string, fallback, least, greatest int) int {
	n := fallback
	if p.at("(") {
		p.parenthesised(func() { n = p.count(what, least, greatest) })
	}
	return n
}

func (p *parser) count(what string, least, greatest int) int {
	n, err := strconv.Atoi(p.token().text)
	if p.token().kind != numberToken || err != nil || n < least || n > greatest {
		p.expected(what, fmt.Sprintf("give a whole number from %d to %d", least, greatest))
	}
	p.advance()
	return n
}
