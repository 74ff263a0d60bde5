package operator

import (
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/usercode"
)

const (
	// maxStride is the most rows that code is given at once, so that their structs stay in the cache.
	maxStride = 512
	// strideBytes is about the most that it should make of them. Code that makes large rows gets fewer.
	strideBytes = 1 << 20
	// While one input row in so many makes a row, it costs less to move the made columns to their
	// input rows than to copy the carried ones.
	maxSparseness = 8
)

// function runs a user's code on each row.
type function struct {
	stateless
	op        *graph.Func
	made      batch.Schema    // The columns that the code makes.
	instances []*instance     // Nil until the first rows come.
	spread    *spread         // Nil if there is one instance.
	lender    usercode.Lender // Nil unless the operators after this one can use what its code decodes.

	// loads is all that other goroutines see of the instances. It is nil until those have started.
	loads atomic.Pointer[usercode.Lender]

	// Scratch.
	sequence  []uint32
	reads     []*batch.Column
	sieve     sieve
	carried   *batch.Batch
	scattered []batch.Column
	// These borrow their columns.
	lent, view batch.Batch
}

// instance is one copy of the code, with the rows that it has yet to take.
type instance struct {
	usercode.Mapper
	rows   []uint32
	stride int // How many it is given at once.
	out    product
	failed batch.Failures
}

// product is rows that code has made.
type product struct {
	batch.Batch          // Only its columns are set.
	from        []uint32 // For each, the input row that it was made of.
}

func (p *product) full() bool { return usercode.Full(p.Columns, len(p.from)) }

// NewFunc returns the operator for a graph.Func.
func NewFunc(c Context, op *graph.Func) Operator {
	n := len(c.Node.Schema) - len(op.Carry)
	return &function{
		stateless: stateless{c}, op: op, made: c.Node.Schema[:n], carried: batch.New(c.Node.Schema[n:]),
		scattered: make([]batch.Column, n),
	}
}

// start sets the instances up. A site that gets no rows never runs the user's code.
func (f *function) start() error {
	where := usercode.Where(f.Node.Name)
	if f.op.New == nil {
		return fmt.Errorf("%s is Go code, which only its own program can run", where)
	}
	instances := make([]*instance, max(f.op.Spread.Instances, 1))
	for i := range instances {
		in := &instance{stride: 1, out: product{Batch: *batch.New(f.made)}}
		var err error
		if p := usercode.Try(where, func() {
			about := usercode.Instance{Operator: f.Node.Name, Site: f.Env.Site, Region: f.Env.Region, Index: i, Count: len(instances), Life: f.Life}
			if in.Mapper, err = f.op.New(about); err != nil {
				err = fmt.Errorf("%s cannot start: %w", where, err)
			}
		}); p != nil {
			return p
		} else if err != nil {
			return err
		}
		instances[i] = in
	}
	if f.instances = instances; len(instances) > 1 {
		f.spread = newSpread(f)
	}
	if lender, ok := instances[0].Mapper.(usercode.Lender); ok && len(f.op.Reads) > 0 {
		f.loads.Store(&lender)
		if !slices.ContainsFunc(f.op.Reads, func(read int) bool { return !slices.Contains(f.op.Carry, read) }) {
			f.lender = lender
		}
	}
	return nil
}

func (f *function) Rows(b *batch.Batch) error {
	f.sequence = batch.Sequence(f.sequence, b.Len)
	return f.someRows(b, f.sequence)
}

func (f *function) someRows(b *batch.Batch, rows []uint32) error {
	if len(rows) == 0 {
		return nil
	}
	if f.instances == nil {
		if err := f.start(); err != nil {
			return err
		}
	}
	f.reads = appendColumns(f.reads[:0], b, f.op.Reads)
	if f.spread != nil {
		return f.spread.run(b, rows)
	}
	in := f.instances[0]
	if f.lender != nil {
		f.reads[0] = f.lender.Lend(f.reads)
		mirror(&f.lent, b, b.Columns)
		f.lent.Columns[f.op.Reads[0]], b = f.reads[0], &f.lent
	}
	for in.rows = rows; len(in.rows) > 0; {
		f.step(in)
		if err := f.reject(b); err != nil {
			return err
		}
		if err := f.pass(b, in.out.Columns, in.out.from); err != nil {
			return err
		}
	}
	return nil
}

// mirror gives view the rows of b, but other columns, which it lists in a slice of its own.
func mirror(view, b *batch.Batch, columns []*batch.Column) {
	own := view.Columns[:0]
	*view = *b
	view.Columns = own
	view.Columns = append(view.Columns, columns...)
}

func appendColumns(dst []*batch.Column, b *batch.Batch, indexes []int) []*batch.Column {
	for _, index := range indexes {
		dst = append(dst, b.Columns[index])
	}
	return dst
}

// step has an instance take some of its rows. Steps of different instances may run at once.
func (f *function) step(in *instance) {
	out := &in.out
	out.Reset()
	for out.from = out.from[:0]; len(in.rows) > 0 && !out.full(); {
		n, before := min(in.stride, len(in.rows)), out.Size()
		out.from = in.Map(f.reads, in.rows[:n], out.Columns, out.from, &in.failed)
		if e, ok := in.Mapper.(usercode.Expander); ok {
			n -= e.Left()
		}
		in.rows = in.rows[n:]
		in.stride = min(2*in.stride, maxStride, strideBytes/((out.Size()-before)/n+1)+1)
	}
}

// reject discards the rows that the last steps failed on.
func (f *function) reject(b *batch.Batch) error {
	for _, in := range f.instances {
		f.sieve.failed, in.failed = append(f.sieve.failed, in.failed...), in.failed[:0]
	}
	if len(f.sieve.failed) == 0 {
		return nil
	}
	_, err := f.sieve.reject(b, f.input(), f.Discards)
	return err
}

// pass sends on the rows that were made of the rows from of b, with what those carry.
func (f *function) pass(b *batch.Batch, made []*batch.Column, from []uint32) error {
	if len(from) == 0 {
		return nil
	}
	mirror(&f.view, b, made)
	f.view.Columns = appendColumns(f.view.Columns, b, f.op.Carry)
	next, selects := f.Next.(selective)
	_, expands := f.instances[0].Mapper.(usercode.Expander)
	switch single := !expands || distinct(from); {
	case len(from) == b.Len && single:
		return f.Next.Rows(&f.view)
	case selects && (len(made) == 0 || len(from)*maxSparseness >= b.Len) && single:
		for i, c := range made {
			f.scattered[i].Scatter(c, from, b.Len)
			f.view.Columns[i] = &f.scattered[i]
		}
		return next.someRows(&f.view, from)
	}
	source := f.view
	source.Columns = source.Columns[len(made):]
	f.carried.Select(&source, from)
	mirror(&f.view, f.carried, made)
	f.view.Columns = append(f.view.Columns, f.carried.Columns...)
	return f.Next.Rows(&f.view)
}

// distinct reports whether no two of some sorted rows are the same.
func distinct(rows []uint32) bool {
	for i := 1; i < len(rows); i++ {
		if rows[i] == rows[i-1] {
			return false
		}
	}
	return true
}
