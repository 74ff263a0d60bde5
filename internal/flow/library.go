package flow

import (
	"github.com/headwater/headwater/internal/aggregate"
	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/sql"
	"github.com/headwater/headwater/internal/usercode"
)

// Library is what a program has registered for its SQL and its tables.
type Library struct {
	Functions  []Function             `json:"functions,omitempty"`
	Aggregates []AggregateFunction    `json:"aggregates,omitempty"`
	Sources    []Extension[NewSource] `json:"sources,omitempty"`
	Sinks      []Extension[NewSink]   `json:"sinks,omitempty"`
	Formats    []Extension[NewFormat] `json:"formats,omitempty"`
}

// Signature is how SQL calls a function.
type Signature struct {
	Name   string       `json:"name"` // In upper case.
	At     At           `json:"at"`
	Params []batch.Type `json:"params,omitempty"`
	Result batch.Type   `json:"result"`
}

// Function is a scalar function.
type Function struct {
	Signature
	Nullable []bool                 `json:"nullable,omitempty"` // Which parameters take NULL.
	Code     func() usercode.Mapper `json:"-"`
}

// AggregateFunction is an aggregate that SQL can call.
type AggregateFunction struct {
	Signature
	Shape   string             `json:"shape"`
	Partial batch.Schema       `json:"partial"`
	Code    aggregate.Function `json:"-"`
}

// SQL returns the functions and aggregates, or refuses a name. Without the code they can be planned.
func (l *Library) SQL() (sql.Library, error) {
	lib := sql.Library{Functions: map[string]*expr.Function{}, Aggregates: map[string]sql.Aggregate{}}
	for _, f := range l.Functions {
		if err := lib.CheckName(f.Name, f.At.Pos()); err != nil {
			return sql.Library{}, err
		}
		lib.Functions[f.Name] = expr.NewFunction(f.Name, f.Params, f.Nullable, f.Result, f.Code)
	}
	for _, a := range l.Aggregates {
		if err := lib.CheckName(a.Name, a.At.Pos()); err != nil {
			return sql.Library{}, err
		}
		if a.Code == nil {
			a.Code = aggregate.Planned(a.Result, a.Partial)
		}
		lib.Aggregates[a.Name] = sql.Aggregate{Params: a.Params, Shape: a.Shape, Function: a.Code}
	}
	return lib, nil
}
