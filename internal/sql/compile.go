// Package sql turns a pipeline's text into a graph: it resolves names, checks types and tracks
// event time. It builds the plainest graph that is right, and leaves the rest to graph's passes.
package sql

import (
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/expr"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/sql/syntax"
)

// Compile returns the optimised graph of a pipeline. Its error is a *diag.Error.
func Compile(src *diag.Source) (*graph.Graph, error) {
	b, err := bind(src)
	if err != nil {
		return nil, err
	}
	for _, pass := range []func() error{b.graph.Optimize, b.checkMissingSites, b.markCorrections} {
		if err := pass(); err != nil {
			return nil, err
		}
	}
	warnOfLoops(b.graph)
	return b.graph, nil
}

// binder holds what the statements so far have declared and built.
type binder struct {
	graph   *graph.Graph
	catalog catalog
	sinks   map[*graph.Table]*graph.Node
	reaches []reach // For each of graph.Nodes.
	shapes  map[*expr.Expr]shape
	terms   int // Counted towards maxPipelineTerms.

	functions []string // The scalar ones, listed at the first call.

	maxWaitPos   diag.Pos
	missingSites map[*expr.Expr]diag.Pos // Each call of MISSING_SITES.
}

func bind(src *diag.Source) (*binder, error) {
	statements, err := syntax.Parse(src)
	if err != nil {
		return nil, err
	}
	b := &binder{
		graph: &graph.Graph{}, sinks: map[*graph.Table]*graph.Node{},
		shapes: map[*expr.Expr]shape{}, missingSites: map[*expr.Expr]diag.Pos{},
	}
	if err := b.settings(statements); err != nil {
		return nil, err
	}
	writes := false
	for _, statement := range statements {
		switch s := statement.(type) {
		case *syntax.CreateTable:
			err = b.createTable(s)
		case *syntax.CreateView:
			err = b.createView(s)
		case *syntax.Insert:
			err, writes = b.insert(s), true
		case *syntax.Output:
			err, writes = b.output(s), true
		}
		if err != nil {
			return nil, err
		}
	}
	if !writes {
		return nil, diag.Errorf(diag.Pos{Source: src}, "the pipeline has no SELECT or INSERT, so it would do nothing").
			WithHint("end it with a query, such as SELECT * FROM %s;", b.catalog.example())
	}
	return b, nil
}

func unsupported(pos diag.Pos, what, instead string) error {
	return &diag.Error{Pos: pos, Msg: what + " is not supported", Hint: instead}
}
