package usercode

import (
	"errors"
	"fmt"
	"reflect"
	"runtime"
	"runtime/debug"
	"strings"
	"sync"
)

const (
	// A reason is kept for each rejected row, and shown in status, so these bound it.
	maxValueBytes  = 1 << 10
	maxStackFrames = 16
	maxLineBytes   = 240

	panicked = " panicked: "
)

// Panic is a panic in a user's code.
type Panic struct {
	Where string // As in `operator "parse"`.
	Value string // One line.
	Stack string // Two lines for each of the user's frames, innermost first. Equal panics have equal stacks.
}

// Caught describes what recover has returned. Call it in the deferred function itself.
func Caught(where string, value any) *Panic {
	if p, ok := value.(*Panic); ok {
		return p
	}
	return &Panic{Where: where, Value: Brief(fmt.Sprint(value)), Stack: userStack()}
}

// Error has the cause on its first line, and the stack on the others.
func (p *Panic) Error() string { return p.Where + panicked + p.Value + "\n" + p.Stack }

// IsPanic reports whether the reason for which a row was rejected ends with the text of a Panic.
func IsPanic(reason string) bool {
	cause, stack, _ := strings.Cut(reason, "\n")
	return strings.Contains(stack, "\n\t") && strings.Contains(cause, panicked)
}

// Try returns the panic that ended run, or nil. A loop over rows that keeps its index outside run
// goes on after a panic, and so pays for one recover in all.
func Try(where string, run func()) (p *Panic) {
	defer func() {
		if value := recover(); value != nil {
			p = Caught(where, value)
		}
	}()
	run()
	return nil
}

// Where names an operator in a message.
func Where(operator string) string { return fmt.Sprintf("operator %q", operator) }

// Brief makes one line of bounded length of a text from a user's code.
func Brief(text string) string {
	return strings.ReplaceAll(clip(text, maxValueBytes), "\n", `\n`)
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return strings.ToValidUTF8(text[:limit], "") + "..."
}

// userStack lists the frames from the panic in progress out to where the engine called the user.
func userStack() string {
	callers := make([]uintptr, 4*maxStackFrames)
	frames := runtime.CallersFrames(callers[:runtime.Callers(3, callers)])
	var lines []string
	unwinding, inUser := true, false
	for more := true; more; {
		var f runtime.Frame
		f, more = frames.Next()
		switch {
		case unwinding:
			unwinding = f.Function != "runtime.gopanic"
			continue
		case strings.HasPrefix(f.Function, "runtime.") || strings.HasPrefix(f.Function, "internal/"):
			continue
		case !isEngine(f):
			inUser = true
		case inUser:
			return strings.Join(lines, "\n")
		}
		if len(lines) == 2*maxStackFrames {
			return strings.Join(append(lines, "..."), "\n")
		}
		lines = append(lines, clip(f.Function, maxLineBytes), fmt.Sprintf("\t%s:%d", clip(f.File, maxLineBytes), f.Line))
	}
	return strings.Join(lines, "\n")
}

func isEngine(f runtime.Frame) bool {
	module, _, _ := strings.Cut(reflect.TypeFor[Panic]().PkgPath(), "/internal/")
	ours := strings.HasPrefix(f.Function, module+"/internal/") || strings.HasPrefix(f.Function, module+".")
	return ours && !strings.HasSuffix(f.File, "_test.go")
}

// Fault is what the engine panics with when a user's code or type must fail the task, and the call
// in hand cannot return an error. The task fails with Err.
type Fault struct{ Err error }

// Fork calls work for each number below n, side by side, and waits for all. It panics if one does.
func Fork(n int, work func(i int)) {
	if n == 1 {
		work(0)
		return
	}
	causes := make([]any, n)
	var all sync.WaitGroup
	all.Add(n)
	for i := range n {
		go func() {
			defer all.Done()
			defer func() {
				switch value := recover().(type) {
				case nil:
				case *Panic, Fault:
					causes[i] = value
				default:
					causes[i] = fmt.Sprintf("%v\n%s", value, debug.Stack())
				}
			}()
			causes[i] = errExited
			work(i)
			causes[i] = nil
		}()
	}
	all.Wait()
	for _, cause := range causes {
		if cause != nil {
			panic(cause)
		}
	}
}

var errExited = Fault{errors.New("an operator's code ended its goroutine, as runtime.Goexit and t.Fatal do; return an error or panic instead")}
