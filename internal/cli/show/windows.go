package show

import (
	"cmp"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/human"
)

// windows says why each window is open: first the hub's, then those that something holds up.
func (p *statusPage) windows(windows []api.OpenWindow, hub string) {
	if len(windows) == 0 {
		return
	}
	p.heading("Why is this window still open?")
	windows = firstThose(windows, func(w api.OpenWindow) bool { return slices.ContainsFunc(w.Waits, troubled) })
	windows = firstThose(windows, func(w api.OpenWindow) bool { return w.Site == hub })
	shown := p.fit(len(windows), mostWindows)
	for _, w := range windows[:shown] {
		p.window(w)
	}
	if rest := windows[shown:]; len(rest) > 0 {
		p.line("  and %s at %s", plural(len(rest), "other window"), p.names(each(rest, func(w api.OpenWindow) string { return w.Site })))
	}
}

func (p *statusPage) window(w api.OpenWindow) {
	which := "the next window, which has no rows yet,"
	if !w.End.IsZero() {
		which = "the window that ends at " + instant(w.End)
	}
	if len(w.Waits) == 0 {
		p.line("  %s at %s, version %d: %s waits for no source.", w.Task, w.Site, w.Version, which)
		return
	}
	p.line("  %s at %s, version %d: %s waits for", w.Task, w.Site, w.Version, which)
	waits := firstThose(w.Waits, troubled)
	shown := p.fit(len(waits), mostWaits)
	rows := [][]string{{"SITE", "SOURCE", "SPLIT", "WATERMARK", "SINCE", "REASON"}}
	for _, wait := range waits[:shown] {
		why := reason(wait)
		if wait.Detail != "" {
			why += ": " + wait.Detail
		}
		rows = append(rows, []string{wait.Site, orNone(wait.Source), orNone(wait.Split), instant(wait.Watermark), ago(wait.Since, p.now), why})
	}
	p.table("    ", rows)
	if rest := waits[shown:]; len(rest) > 0 {
		counts := each(groups(rest, reason), func(set []api.Wait) string { return human.Count(int64(len(set))) + " " + reason(set[0]) })
		p.line("    and %s more: %s", human.Count(int64(len(rest))), strings.Join(counts, ", "))
	}
}

func troubled(w api.Wait) bool { return w.Reason != api.Reading }

func reason(w api.Wait) string {
	return cmp.Or(map[api.Reason]string{
		api.Reading: "still reading", api.CutOff: "cut off", api.ClockWrong: "bad clock", api.NotSwitched: "on an earlier version",
	}[w.Reason], string(w.Reason))
}

// firstThose returns items with those that pass the test first, and otherwise in their order.
func firstThose[T any](items []T, test func(T) bool) []T {
	var first, rest []T
	for _, item := range items {
		if test(item) {
			first = append(first, item)
		} else {
			rest = append(rest, item)
		}
	}
	return append(first, rest...)
}
