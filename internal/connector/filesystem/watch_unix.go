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
	alarm *os.File // A pipe whose other end is closed to end the waiting.
	wake  int32    // The descriptor of alarm.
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
	context.AfterFunc(ctx, func() { trigger.Close() })
	return &watch{input: input, alarm: alarm, wake: int32(alarm.Fd())}
}

func (w *watch) await() { w.poll(w.wake, func() int { return -1 }) }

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

func (w *watch) close() { w.alarm.Close() }
