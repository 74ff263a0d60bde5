package agent

import (
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/fleet"
	"github.com/headwater/headwater/internal/twin"
)

const (
	// An alarm about something that has happened stands for noteLife, or until maxNotes later ones do.
	// The log keeps them longer.
	noteLife        = 24 * time.Hour
	maxNotes        = 20
	maxMessageBytes = 1000
)

// Alarms is what a node wants its operators to know. It is safe for concurrent use.
type Alarms struct {
	path    string
	log     *slog.Logger
	changed func()

	mu         sync.Mutex
	conditions []api.Alarm // At most one of each kind.
	notes      []api.Alarm // These outlast a restart.
}

func openAlarms(path string, log *slog.Logger, changed func()) *Alarms {
	a := &Alarms{path: path, log: log, changed: changed}
	if data, err := twin.Read(path); err == nil { // Otherwise the log still has them.
		a.notes, _ = fleet.Decode[[]api.Alarm](data)
	}
	return a
}

// Raise says that a condition holds, until Clear.
func (a *Alarms) Raise(kind api.AlarmKind, message string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	i := slices.IndexFunc(a.conditions, func(c api.Alarm) bool { return c.Kind == kind })
	if i < 0 {
		i, a.conditions = len(a.conditions), append(a.conditions, api.Alarm{Kind: kind, Since: now()})
	}
	if c := &a.conditions[i]; c.Message != clip(message) {
		c.Message = clip(message)
		a.log.Error(message)
		a.changed()
	}
}

// Clear ends a condition. It logs the message if that held.
func (a *Alarms) Clear(kind api.AlarmKind, message string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if i := slices.IndexFunc(a.conditions, func(c api.Alarm) bool { return c.Kind == kind }); i >= 0 {
		a.conditions = slices.Delete(a.conditions, i, i+1)
		a.log.Info(message)
		a.changed()
	}
}

// Note says that something has happened, to a pipeline or, with "", to the node.
func (a *Alarms) Note(kind api.AlarmKind, pipeline, message string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if slices.ContainsFunc(a.notes, func(n api.Alarm) bool { return n.Pipeline == pipeline && n.Message == clip(message) && !stale(n) }) {
		return
	}
	if pipeline == "" {
		a.log.Warn(message)
	} else {
		a.log.Warn(message, "pipeline", pipeline)
	}
	a.notes = append(a.notes[max(len(a.notes)-maxNotes+1, 0):], api.Alarm{Kind: kind, Pipeline: pipeline, Message: clip(message), Since: now()})
	_ = twin.Write(a.path, fleet.Encode(a.notes)) // It is in the log, and in memory.
	a.changed()
}

func (a *Alarms) list() []api.Alarm {
	a.mu.Lock()
	defer a.mu.Unlock()
	return slices.Concat(a.conditions, slices.DeleteFunc(slices.Clone(a.notes), stale))
}

func stale(note api.Alarm) bool { return time.Since(note.Since).Abs() > noteLife }

func now() time.Time { return time.Now().UTC().Truncate(time.Second) }

func clip(message string) string {
	if len(message) > maxMessageBytes {
		return message[:maxMessageBytes] + "..."
	}
	return message
}
