package broker

import (
	"fmt"
	"strings"
	"sync"

	"github.com/headwater/headwater/internal/diag"
)

const maxLogLines = 3

// serverLog keeps the server's last complaints, which often name the cause of a failed request.
type serverLog struct {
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
	l.mu.Lock()
	defer l.mu.Unlock()
	l.fatal = l.fatal || fatal
	l.lines = append(l.lines, diag.Printable(strings.TrimSpace(fmt.Sprintf(format, args...))))
	l.lines = l.lines[max(len(l.lines)-maxLogLines, 0):]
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
