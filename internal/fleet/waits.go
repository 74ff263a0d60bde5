package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/progress"
	"github.com/headwater/headwater/internal/runtime"
)

// quietAfter is how long a split must have brought nothing to be called quiet.
const quietAfter = 5 * time.Second

// lentDetail is of a site that has passed a window, and merges its partials with others'.
const lentDetail = "its partials are being merged within its region, or are on their way"

// inquiry finds out why windows are open.
type inquiry struct {
	View
	pipeline *Pipeline
	answers  map[string][]TaskStatus
}

// window explains the earliest open window of a task. One of a local task is left out while all is well.
func (q inquiry) window(site string, t TaskStatus) (api.OpenWindow, bool) {
	if !t.Closes || t.State == api.Finished {
		return api.OpenWindow{}, false
	}
	end := q.earliestEnd(t)
	var waits []api.Wait
	if len(t.Tables) > 0 {
		waits = q.taskWaits(site, t, t.Tables, end)
		if !slices.ContainsFunc(waits, func(w api.Wait) bool { return w.Reason != api.Reading }) {
			return api.OpenWindow{}, false
		}
	}
	for _, sender := range t.Progress.Senders {
		if behind(sender.Watermark, end) {
			waits = append(waits, q.senderWaits(t.Run, sender, end)...)
		}
	}
	// A point holds partials until the slowest site has passed the window too, and that one is to blame.
	if lent := func(w api.Wait) bool { return w.Detail == lentDetail }; slices.ContainsFunc(waits, func(w api.Wait) bool { return !lent(w) }) {
		waits = slices.DeleteFunc(waits, lent)
	}
	slices.SortStableFunc(waits, func(a, b api.Wait) int { return a.Watermark.Compare(b.Watermark) })
	return api.OpenWindow{Task: t.Name, Version: t.Version, Site: site, End: instant(end), Waits: waits}, len(waits) > 0
}

// earliestEnd also looks at a global task's senders, which keep a pane's rows until they have passed it.
func (q inquiry) earliestEnd(t TaskStatus) progress.Time {
	end := t.Progress.WindowEnd
	if len(t.Progress.Senders) == 0 || end != progress.Start {
		return end
	}
	for _, tasks := range q.answers {
		for _, other := range tasks {
			if at := other.Progress.WindowEnd; other.Run == t.Run && at > t.Progress.Watermark && (end == progress.Start || at < end) {
				end = at
			}
		}
	}
	return end
}

func behind(watermark, end progress.Time) bool { return end == progress.Start || watermark < end }

func joined(tables []string) string { return strings.Join(tables, "+") }

// senderWaits says why a site has not taken a global task past end.
func (q inquiry) senderWaits(run string, sender runtime.SenderStatus, end progress.Time) []api.Wait {
	wait := api.Wait{
		Site: sender.Site, Source: joined(sender.Tables), Watermark: instant(sender.Watermark),
		Reason: api.Reading, Since: q.ago(sender.StillFor),
	}
	tasks, reached := q.answers[sender.Site]
	if !reached {
		return []api.Wait{q.cutOff(wait, run, sender.Tables)}
	}
	i := slices.IndexFunc(tasks, func(t TaskStatus) bool {
		return t.Run == run && slices.ContainsFunc(t.Tables, func(table string) bool { return slices.Contains(sender.Tables, table) })
	})
	switch {
	case i < 0 && len(tasks) > 0 || i >= 0 && tasks[i].Queued:
		wait.Reason, wait.Detail = api.NotSwitched, "it is still running an earlier version"
	case i < 0:
		wait.Reason, wait.Detail = api.Blocked, cmp.Or(q.trouble(sender.Site), "its task has not started")
	case tasks[i].Unlinked != "":
		wait.Reason, wait.Since, wait.Detail = api.CutOff, q.ago(tasks[i].UnlinkedFor), tasks[i].Unlinked
	case tasks[i].Withheld != "":
		wait.Reason, wait.Detail = api.Rationed, tasks[i].Withheld
	default:
		if waits := q.taskWaits(sender.Site, tasks[i], sender.Tables, end); len(waits) > 0 {
			return waits
		}
		wait.Detail = "its results are on their way"
		if relay := tasks[i].Progress.Relay; relay != nil && len(relay.Points) > 0 {
			wait.Detail = lentDetail
		}
	}
	return []api.Wait{wait}
}

// trouble returns the alarm that would keep a site's tasks from starting, or "".
func (q inquiry) trouble(site string) string {
	for _, id := range q.Nodes(site) {
		for _, alarm := range q.Alarms(id) {
			if alarm.Kind == api.NoStore || alarm.Kind == api.DiskFull {
				return alarm.Message
			}
		}
	}
	return ""
}

// cutOff fills in what is known of a site that does not answer.
func (q inquiry) cutOff(wait api.Wait, run string, tables []string) api.Wait {
	wait.Reason, wait.Since = api.CutOff, time.Time{}
	for _, id := range q.Nodes(wait.Site) {
		if seen := q.Contact(id).Seen; seen.After(wait.Since) {
			wait.Since = seen
		}
		if report := q.Reports[id]; report != nil && len(tables) == 1 {
			wait.Split = cmp.Or(report.Runs[run].Slowest[tables[0]], wait.Split)
		}
	}
	switch site := q.Site(wait.Site); {
	case site != nil && q.Describe(site).State == api.Revoked:
		wait.Detail = "it is revoked; enrol it again, or retire it"
	case wait.Since.IsZero():
		wait.Detail = "it has never connected"
	default:
		wait.Detail = "it does not answer; if it is gone for good, retire it"
	}
	return wait
}

// taskWaits says which of a task's splits of some tables have not passed end, and why.
func (q inquiry) taskWaits(site string, t TaskStatus, tables []string, end progress.Time) []api.Wait {
	blocked, since := t.Progress.Blocked, q.ago(t.Progress.BlockedFor)
	if t.State == api.Failing {
		cause, _, _ := strings.Cut(t.Error, "\n") // The task itself shows the stack.
		blocked, since = "its task is failing: "+cause, q.ago(t.StateFor)
	}
	var waits []api.Wait
	for _, split := range t.Progress.Splits {
		if !slices.Contains(tables, split.Table) || !behind(split.Watermark, end) {
			continue
		}
		wait := api.Wait{Site: site, Source: split.Table, Split: split.Split, Watermark: instant(split.Watermark), Reason: api.Reading}
		contact := q.Contact(NodeID{site, cmp.Or(split.Node, t.Node)})
		// Its rows are stamped by the node's clock if they keep close to it.
		stamped := q.Now.Add(contact.Skew).Sub(wait.Watermark).Abs() < contact.Skew.Abs()/2
		switch {
		case blocked != "":
			wait.Reason, wait.Since, wait.Detail = api.Blocked, since, blocked
		case contact.BadClock() && (split.Future || stamped):
			wait.Reason, wait.Detail = api.ClockWrong, skewed(contact.Skew)
		case split.Future:
			wait.Reason, wait.Detail = api.ClockWrong, "its latest rows were rejected, as they are ahead of the site's clock"
		case split.QuietFor >= quietAfter:
			wait.Reason, wait.Since = api.Quiet, q.ago(split.QuietFor)
		}
		waits = append(waits, wait)
	}
	if len(waits) == 0 && blocked != "" {
		waits = append(waits, api.Wait{Site: site, Source: joined(tables), Reason: api.Blocked, Since: since, Detail: blocked})
	}
	return waits
}

func (v View) ago(d time.Duration) time.Time { return v.Now.Add(-d).UTC().Truncate(time.Second) }

func skewed(skew time.Duration) string {
	way := "ahead of"
	if skew < 0 {
		way = "behind"
	}
	amount := skew.Abs().Round(time.Second).String()
	if days := skew.Abs() / (24 * time.Hour); days > 1 {
		amount = fmt.Sprintf("%d days", days)
	}
	return fmt.Sprintf("its clock is %s %s the hub's", amount, way)
}
