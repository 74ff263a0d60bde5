package oracle

import (
	"maps"
	"slices"
)

// fate is what the filters so far make of a row. A failure is a value like any other until an
// aggregate or a sink takes the row, so it does no harm if nothing uses it, or if a filter drops it.
type fate struct {
	dropped    bool // A condition is false or NULL.
	failedTest bool // A condition has failed.
	// spared says that a condition that cannot fail drops the row before any that fails sees it.
	spared bool
	// failedLocally says that it left a local view with a failure, and exposed that it has since met
	// SITE(), which may keep the filters after the view from going first.
	failedLocally, exposed bool
}

// filter notes what a clause makes of each row. A clause that is left out has no conditions.
func filter(rows []row, conditions []expr) []row {
	for i := range rows {
		r := &rows[i]
		for _, c := range conditions {
			r.exposed = r.exposed || r.failedLocally && c.readsSite()
			// A condition never sees a row that an earlier clause has dropped.
			failedBefore := r.failedTest
			r.failedTest = r.failedTest || !r.dropped && failed(c.outcome(*r))
			for _, part := range c.conjuncts() {
				if v := part.outcome(*r); v != true && !failed(v) {
					r.dropped = true
					r.spared = r.spared || !part.isRisky() && (failedBefore || c.readsFailure(*r))
				}
			}
		}
	}
	return rows
}

func project(rows []row, items []item) []row {
	for i, r := range rows {
		rows[i].values = map[string]value{}
		for _, it := range items {
			rows[i].values[it.name] = it.outcome(r)
			rows[i].exposed = rows[i].exposed || r.failedLocally && it.readsSite()
		}
	}
	return rows
}

// admit reports whether an aggregate or a sink takes a row, given the values that it needs of it.
func (w *world) admit(r row, needed []value) bool {
	switch {
	case r.dropped && (r.exposed || r.failedTest && !r.spared):
		w.leaveOpen(r)
	case r.dropped:
	case r.failedTest || slices.ContainsFunc(needed, failed):
		w.reject(r)
	default:
		return true
	}
	return false
}

func (w *world) reject(r row) {
	if !r.result {
		w.rejected[r.id] = true
		return
	}
	w.rejectedResults[r.id] = true
	w.resultFailures++
}

// leaveOpen notes a row that is either dropped or rejected, by which of its conditions goes first.
// That turns on exactly which expressions the engine knows cannot fail.
func (w *world) leaveOpen(r row) {
	if r.result {
		w.resultFailures++
	} else {
		w.open[r.id] = true
	}
}

// removeOpenRecords leaves a case with only one right answer. What becomes of a record before an
// aggregate does not depend on the other records, so one round is enough.
func (c *Case) removeOpenRecords() {
	open := c.Answer().open
	maps.Copy(open, c.AnswerAlone().open)
	for i, f := range c.files {
		c.files[i].records = nil
		for j, id := range f.ids() {
			if !open[id] {
				c.files[i].records = append(c.files[i].records, f.records[j])
			}
		}
	}
}
