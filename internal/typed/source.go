package typed

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/format"
	"github.com/headwater/headwater/internal/rowtype"
)

// maxSourceSplits bounds the goroutines of a source.
const maxSourceSplits = 1000

// Source is a user's source at one site. P is a position in a split.
type Source[P, T any] struct {
	Splits []string
	Live   bool
	Read   func(ctx context.Context, split string, from P, emit func(row T, next P) error) error
}

// NewSource returns a connector's NewSource, and the keys of its options.
func NewSource[O, P, T any](name string, open func(context.Context, Table[O]) (Source[P, T], error)) (func(connector.Table, format.Columns) connector.Source, []string, error) {
	options, err := newOptionSet[O]("")
	if err != nil {
		return nil, nil, err
	}
	rows, err := rowtype.Row[T]()
	if err != nil {
		return nil, nil, err
	}
	positions, err := rowtype.CodecOf[P]()
	if err != nil {
		return nil, nil, fmt.Errorf("its position cannot be saved: %w", err)
	}
	return func(table connector.Table, columns format.Columns) connector.Source {
		t := options.read(table, table.Options)
		return &userSource[P, T]{
			name: name + ":" + table.Name, where: fmt.Sprintf("source '%s' of table %q", name, table.Name),
			open: func() (Source[P, T], error) { return open(table.Life, t) }, rows: rows, positions: positions,
			columns: columns, fitting: fitReading(rows, table, columns, "connector"), blockBytes: table.BlockBytes,
		}
	}, options.keys(), nil
}

type userSource[P, T any] struct {
	name, where string
	open        func() (Source[P, T], error)
	rows        *rowtype.Type[T]
	positions   *rowtype.Codec[P]
	columns     format.Columns
	fitting     fitting
	blockBytes  int

	code Source[P, T] // From Open.
}

func (s *userSource[P, T]) Live() bool { return s.code.Live }

func (s *userSource[P, T]) Open() ([]connector.Split, error) {
	var names []string
	if err := guarded(s.where, func() (err error) {
		if s.code, err = s.open(); err != nil {
			return err
		}
		names = slices.Sorted(slices.Values(s.code.Splits))
		for i := 1; i < len(names); i++ {
			if names[i] == names[i-1] {
				return fmt.Errorf("it has two splits called %q; give each a name of its own", names[i])
			}
		}
		switch {
		case s.code.Read == nil:
			return errors.New("it has no Read function")
		case len(names) > maxSourceSplits:
			return fmt.Errorf("it has %d splits, more than the limit of %d; read several as one", len(names), maxSourceSplits)
		case len(names) == 0:
			names = []string{""}
		}
		return nil
	}); err != nil {
		return nil, err
	}
	splits := make([]connector.Split, len(names))
	for i, name := range names {
		splits[i] = newUserSplit(s, name)
	}
	return splits, nil
}

func (s *userSource[P, T]) NewBlock() connector.Block {
	return &userBlock[T]{values: s.newInflow(), rows: format.NewRows(s.columns.Schema())}
}

func (s *userSource[P, T]) newInflow() *inflow[T] {
	return newInflow(s.rows, s.fitting, s.columns.Spare)
}

type userBlock[T any] struct {
	values   *inflow[T]
	split    string
	first    int64 // The number of its first row in the split, from 1.
	position []byte
	rows     *format.Rows
}

// Tally implements connector.Tallier.
func (b *userBlock[T]) Tally() (int, bool) { return b.values.len(), true }

func (b *userBlock[T]) Decode() *format.Rows {
	b.rows.Reset(nil)
	b.rows.Origin.Split, b.rows.Origin.FirstLine = b.split, b.first
	b.values.fill(b.rows)
	return b.rows
}
