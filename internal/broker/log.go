package broker

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/headwater/headwater/internal/diag"
)

const maxLogLines = 3

var (
	// expectedLines are in complaints about how the server is set up on purpose, or that any stop,
	// crash or election brings.
	expectedLines = []string{
		"Error listening on port: ", "failed to be ready for connections", "TLS certificate chain and hostname of solicited routes",
		"Waiting for routing", "Metalayer blocking snapshot", "on catchup request",
		"Stream state outdated", "Recovering stream state from index errored", "Detected another leader", "Error flushing",
		"internal inconsistency on write", "system account not setup",
	}
	// failureLines are in the complaints after which the server, or one of its streams, takes no
	// more writes. It gives no other sign of that.
	failureLines = []string{"will be DISABLED", "Critical write error", "critical write error"}
)

// serverLog keeps the server's last complaints, which often name the cause of a failed request.
type serverLog struct {
	echo func(string) // May be nil.
	fail func(error)

	mu    sync.Mutex
	lines []string
	fatal bool
}

func (*serverLog) Noticef(string, ...any) {}
func (*serverLog) Debugf(string, ...any)  {}
func (*serverLog) Tracef(string, ...any)  {}

func (l *serverLog) Warnf(format string, args ...any)  { l.keep(false, format, args) }
func (l *serverLog) Errorf(format string, args ...any) { l.keep(false, format, args) }
func (l *serverLog) Fatalf(format string, args ...any) { l.keep(true, format, args) }

func (l *serverLog) keep(fatal bool, format string, args []any) {
	line := diag.Printable(strings.TrimSpace(fmt.Sprintf(format, args...)))
	if containsAny(line, expectedLines) {
		return
	}
	l.mu.Lock()
	l.fatal = l.fatal || fatal
	l.lines = append(l.lines, line)
	l.lines = l.lines[max(len(l.lines)-maxLogLines, 0):]
	l.mu.Unlock()
	if l.echo != nil {
		l.echo(line)
	}
	if fatal || containsAny(line, failureLines) {
		l.fail(errors.New(l.recent()))
	}
}

// fullDisk is an error that the server has put down to a full disk.
type fullDisk struct{ error }

func (e fullDisk) Unwrap() []error { return []error{e.error, syscall.ENOSPC} }

// withFullDisk gives back to err the cause that the server has turned into text.
func withFullDisk(err error, logged string) error {
	if containsAny(err.Error()+logged, []string{syscall.ENOSPC.Error(), syscall.EDQUOT.Error()}) {
		return fullDisk{err}
	}
	return err
}

func containsAny(line string, parts []string) bool {
	return slices.ContainsFunc(parts, func(part string) bool { return strings.Contains(line, part) })
}

func (l *serverLog) failed() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.fatal
}

func (l *serverLog) recent() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Join(l.lines, "; ")
}
