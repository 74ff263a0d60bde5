// Package expr types SQL expressions and evaluates them a column at a time.
package expr

import (
	"time"

	"github.com/headwater/headwater/internal/batch"
)

// Op says what an Expr is.
type Op uint8

// The forms of an expression. Operators, CASE and CAST are calls like any other.
const (
	OpColumn Op = iota
	OpLiteral
	OpCall
)

// Expr is a typed expression over the columns of one batch. It never changes once it is made, so
// plans share subtrees freely.
type Expr struct {
	Op     Op
	Type   batch.Type
	Name   string      // A column's name, for messages, or a function's in upper case.
	Column int         // For OpColumn.
	Value  batch.Value // For OpLiteral.
	Args   []*Expr     // For OpCall.

	def *definition // For OpCall: the form of the function that the arguments chose.
}

// Env is what an expression can see besides its row.
type Env struct {
	Zone         *time.Location
	Site, Region string
	Now          func() time.Time
	// Missing returns MISSING_SITES() for the batch in hand. If it is nil, no site is missing.
	Missing func() string
}

// Column returns a reference to the column at index.
func Column(index int, field batch.Field) *Expr {
	return &Expr{Op: OpColumn, Type: field.Type, Name: field.Name, Column: index}
}

// Literal returns a constant.
func Literal(v batch.Value) *Expr { return &Expr{Op: OpLiteral, Type: v.Type, Value: v} }
