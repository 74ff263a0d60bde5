package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/term"

	"github.com/headwater/headwater/internal/diag"
)

// errClosedPipe says that whoever read standard output has gone, as `head` does. It is no failure.
var errClosedPipe = errors.New("standard output is closed")

// console keeps results, messages and a status line from running into each other.
type console struct {
	outIsTerminal, errIsTerminal bool

	out     sync.Mutex // Held for each write to standard output, which may block.
	screen  sync.Mutex // Held for each write to standard error or a terminal.
	showing bool       // Whether the status line is on the screen.
}

func newConsole() *console {
	return &console{
		outIsTerminal: term.IsTerminal(int(os.Stdout.Fd())),
		errIsTerminal: term.IsTerminal(int(os.Stderr.Fd())) && os.Getenv("TERM") != "dumb",
	}
}

type writerFunc func([]byte) (int, error)

func (f writerFunc) Write(p []byte) (int, error) { return f(p) }

// stdout returns a writer that keeps each Write whole.
func (c *console) stdout() io.Writer {
	return writerFunc(func(p []byte) (int, error) {
		c.out.Lock()
		defer c.out.Unlock()
		if c.outIsTerminal {
			c.screen.Lock()
			defer c.screen.Unlock()
			c.clear()
		}
		n, err := os.Stdout.Write(p)
		if errors.Is(err, syscall.EPIPE) {
			err = errClosedPipe
		}
		return n, err
	})
}

// say writes one line to standard error.
func (c *console) say(format string, args ...any) {
	c.screen.Lock()
	defer c.screen.Unlock()
	c.clear()
	fmt.Fprintln(os.Stderr, diag.PrintableStack(fmt.Sprintf(format, args...)))
}

// print writes text, which must be printable, to standard output.
func (c *console) print(text string) error {
	_, err := io.WriteString(c.stdout(), text)
	return err
}

// tell writes text, which must be printable, to standard error.
func (c *console) tell(text string) {
	c.screen.Lock()
	defer c.screen.Unlock()
	c.clear()
	fmt.Fprint(os.Stderr, text)
}

// status shows a line at the foot of the terminal, until something else is written. "" removes it.
func (c *console) status(line string) {
	c.screen.Lock()
	defer c.screen.Unlock()
	if line == "" {
		c.clear()
		return
	}
	if width, _, err := term.GetSize(int(os.Stderr.Fd())); err == nil && width > 1 {
		runes := []rune(line)
		line = string(runes[:min(len(runes), width-1)])
	}
	fmt.Fprint(os.Stderr, "\r", strings.TrimRight(line, " "), "\x1b[K")
	c.showing = true
}

func (c *console) clear() {
	if c.showing {
		fmt.Fprint(os.Stderr, "\r\x1b[K")
		c.showing = false
	}
}
