// Package update keeps results up to date that no window closes: those of a GROUP BY without one,
// and the rows of a sink with a PRIMARY KEY.
package update

import (
	"time"

	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/held"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/progress"
)

// A batch that is made from state ends at either of these.
const (
	maxRows  = 1024
	maxBytes = 1 << 20
)

const groupAdvice = "group by a window or by fewer keys, or let idle groups go with 'table.exec.state.ttl'"

// New returns the operator for one role of c.Node, or nil if that is not one of this package's.
func New(c operator.Context, role operator.Role) operator.Operator {
	switch op := c.Node.Op.(type) {
	case *graph.Group:
		return newGroup(c, op, role)
	case *graph.Upsert:
		return newUpsert(c, op, role)
	}
	return nil
}

func newGroup(c operator.Context, op *graph.Group, role operator.Role) operator.Operator {
	switch updates := c.Node.Inputs[0].Updates; {
	case updates && role.MakesPartials:
		return newNetter(c)
	case updates:
		return newReviser(c, op, role)
	case role.MakesPartials:
		return newDeltas(c, op, role)
	default:
		return newTotals(c, op, role)
	}
}

func newUpsert(c operator.Context, op *graph.Upsert, role operator.Role) operator.Operator {
	switch {
	case !role.MakesPartials:
		return newUpserter(c, op, role)
	case c.Node.Inputs[0].Updates:
		return newNetter(c)
	default:
		return newLatest(c, op)
	}
}

// advance passes on the end of a stream, after what flush emits. Rows that may be taken back have
// no event time, so other watermarks say nothing of them.
func advance(to progress.Time, flush func() error, next operator.Operator) error {
	if to != progress.End {
		return nil
	}
	if err := flush(); err != nil {
		return err
	}
	return next.Advance(to)
}

// tick is the Tick of an operator that calls flush at a pace while changes are waiting.
func tick(now time.Time, pace *operator.Pace, waiting bool, flush func() error) (next time.Time, acted bool, err error) {
	if !waiting {
		return time.Time{}, false, nil
	}
	if due, at := pace.Due(now); !due {
		return at, false, nil
	}
	return time.Time{}, true, flush()
}

// marks is a set of small numbers, in the order in which they were added.
type marks struct {
	list []uint32
	has  []bool
}

func (m *marks) add(id uint32) {
	if m.has = held.Cover(m.has, id); !m.has[id] {
		m.has[id], m.list = true, append(m.list, id)
	}
}

// addAll adds numbers that are below bound.
func (m *marks) addAll(ids []uint32, bound int) {
	m.has = held.Cover(m.has, uint32(bound))
	for _, id := range ids {
		if !m.has[id] {
			m.has[id], m.list = true, append(m.list, id)
		}
	}
}

func (m *marks) reset() {
	for _, id := range m.list {
		m.has[id] = false
	}
	m.list = m.list[:0]
}

func (m *marks) size() int { return 4*cap(m.list) + cap(m.has) }
