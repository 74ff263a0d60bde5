//go:build unix

package filesystem

import (
	"context"
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// watch waits for a pipe to have input without taking any. A read call cannot do that job: on
// standard input nothing interrupts it, and it would swallow whatever came after a stop.
type watch struct {
	input syscall.RawConn
	// A byte written to trigger arrives at alarm, and ends the waiting.
	alarm, trigger *os.File
	wake           int32 // The descriptor of alarm.
	disarm         func() bool
}

// newWatch returns nil if raw cannot be watched. Once ctx ends, await does not wait.
func newWatch(ctx context.Context, raw io.Reader) *watch {
	file, ok := raw.(syscall.Conn)
	if !ok {
		return nil
	}
	input, err := file.SyscallConn()
	if err != nil {
		return nil
	}
	alarm, trigger, err := os.Pipe()
	if err != nil {
		return nil
	}
	w := &watch{input: input, alarm: alarm, trigger: trigger, wake: int32(alarm.Fd())}
	w.arm(ctx)
	return w
}

func (w *watch) arm(ctx context.Context) {
	w.disarm = context.AfterFunc(ctx, func() { _, _ = w.trigger.Write([]byte{0}) }) // It fails only once the watch is closed.
}

// rearm makes await wait again, until ctx ends. The context before it must have ended.
func (w *watch) rearm(ctx context.Context) {
	_, _ = w.alarm.Read(make([]byte, 1))
	w.arm(ctx)
}

func (w *watch) await() { w.poll(w.wake, func() int { return -1 }) }

// awaitFor is await with a limit. It reports whether the waiting ended before that.
func (w *watch) awaitFor(limit time.Duration) bool {
	began := time.Now()
	return w.poll(w.wake, func() int { return int(limit.Milliseconds()) }) || time.Since(began) < limit
}

// readyBy reports whether there is input by the deadline, or now if that has passed.
func (w *watch) readyBy(deadline time.Time) bool {
	const none = -1
	return w.poll(none, func() int { return int(max(time.Until(deadline).Milliseconds(), 0)) })
}

// poll reports whether the input or other became ready. A fault is left for the read to report.
func (w *watch) poll(other int32, timeoutMillis func() int) (ready bool) {
	err := w.input.Control(func(fd uintptr) {
		fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}, {Fd: other, Events: unix.POLLIN}}
		n, err := unix.Poll(fds, timeoutMillis())
		for errors.Is(err, unix.EINTR) {
			n, err = unix.Poll(fds, timeoutMillis())
		}
		ready = n > 0
	})
	return ready && err == nil
}

// hasInput reports whether there are bytes to read now.
func (w *watch) hasInput() (has bool) {
	_ = w.input.Control(func(fd uintptr) { // An input that is closed has none.
		fds := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}
		_, err := unix.Poll(fds, 0)
		has = err == nil && fds[0].Revents&unix.POLLIN != 0
	})
	return has
}

func (w *watch) close() {
	w.disarm()
	w.trigger.Close()
	w.alarm.Close()
}
