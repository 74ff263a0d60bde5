package runtime

import (
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/plan"
)

// stamped returns the operator that takes an aggregate's output on to next.
func (t *Task) stamped(_ *plan.Step, next operator.Operator) operator.Operator { return next }
