package budget

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/headwater/headwater/internal/twin"
)

const (
	version = 1
	// The file is ahead of what has been spent by up to a hundredth of the budget, and by less in a
	// process that has spent less, so that one which keeps crashing does not use the budget up.
	aheadShare    = 100
	minAheadBytes = 4 << 10
	// writeEvery is how often the day's age is stored.
	writeEvery = 10 * time.Minute
)

// ledger is a day's spending, as it is stored.
type ledger struct {
	Version int `json:"version"`
	calendar
	Spent  int64            `json:"spent"`
	Others map[string]int64 `json:"others,omitempty"` // By the site's other nodes.
}

func (m *Meter) load() {
	clock := m.clock()
	m.ledger = ledger{Version: version, calendar: newCalendar(clock)}
	if m.config.Path == "" || m.config.DailyBudget == 0 {
		return
	}
	var old ledger
	data, err := twin.Read(m.config.Path)
	if err == nil {
		err = json.Unmarshal(data, &old)
	}
	if err == nil && old.Version != version {
		err = fmt.Errorf("it has format %d, and this build reads format %d", old.Version, version)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err != nil:
		m.Spent = int64(float64(m.config.DailyBudget) * float64(m.Age) / float64(day))
		m.config.Warn(fmt.Sprintf("what the links have spent today is lost (%v); the share of the hours that have passed counts as spent", err))
	case !old.resume(clock):
		m.ledger, m.stored = old, old.Spent
	}
}

func (m *Meter) ahead() int64 {
	return min(m.config.DailyBudget/aheadShare, max(m.counted, minAheadBytes))
}

// behind reports whether the file will soon not cover what has been spent.
func (m *Meter) behind() bool {
	return m.config.DailyBudget > 0 && max(m.Spent+m.prepaid, m.wanted)+m.ahead()/2 > m.stored
}

// writer stores bytes before they are spent, so that a crash forgets none. Only keep has one.
type writer struct {
	*Meter
	wrote  time.Time
	failed bool
}

// write stores the ledger if that is due, and tells the other nodes. The last is exact.
func (w *writer) write(last bool) {
	w.mu.Lock()
	l := w.ledger
	l.Others = maps.Clone(l.Others)
	due := w.config.DailyBudget > 0 && (last || w.behind() || w.site.unsaved || time.Since(w.wrote) > writeEvery)
	if !last {
		l.Spent = max(w.Spent+w.prepaid, w.wanted) + w.ahead()
	}
	w.site.unsaved = false
	w.mu.Unlock()
	if due && w.config.Path != "" {
		data, _ := json.Marshal(l) // Any clock has a year of four digits.
		err := os.MkdirAll(filepath.Dir(w.config.Path), 0o700)
		if err == nil {
			err = twin.Write(w.config.Path, data)
		}
		if err != nil && !w.failed {
			w.config.Warn(fmt.Sprintf("cannot store what the links have spent, so a restart would forget it: %v", err))
		}
		w.failed = err != nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if due {
		w.stored, w.wrote = l.Spent, time.Now()
	}
	if due || w.site.due {
		w.tell()
	}
}
