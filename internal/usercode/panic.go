package usercode

import (
	"fmt"
	"runtime/debug"
)

// Panic is a panic in a user's code.
type Panic struct {
	Where string // As in `operator "parse"`.
	Value string
	Stack string
}

// Caught describes what recover has returned. Call it in the deferred function itself.
func Caught(where string, value any) *Panic {
	return &Panic{Where: where, Value: fmt.Sprint(value), Stack: string(debug.Stack())}
}

// Error has the cause on its first line, and the stack on the others.
func (p *Panic) Error() string { return fmt.Sprintf("%s panicked: %s\n%s", p.Where, p.Value, p.Stack) }
