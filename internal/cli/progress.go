package cli

import (
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/cli/show"
	"github.com/headwater/headwater/internal/emulate"
	"github.com/headwater/headwater/internal/human"
	"github.com/headwater/headwater/internal/rejects"
)

const (
	progressEvery = 100 * time.Millisecond
	barCells      = 24
	// shownDiscards is how many rejected rows, and how many late ones, go to standard error.
	shownDiscards = 5
)

// showProgress keeps a status line on a terminal until stop is called.
func showProgress(c *console, run *emulate.Run) (stop func()) {
	if !c.errIsTerminal {
		return func() {}
	}
	done := make(chan struct{})
	var showing sync.WaitGroup
	showing.Go(func() {
		defer c.status("")
		ticker := time.NewTicker(progressEvery)
		defer ticker.Stop()
		began := time.Now()
		before, shareBefore := run.Progress()
		for {
			select {
			case <-done:
				return
			case <-ticker.C:
				rows, share := run.Progress()
				c.status(progressLine(rows, rows.Read-before.Read, share, share-shareBefore, time.Since(began)))
			}
		}
	})
	return func() {
		close(done)
		showing.Wait()
	}
}

// progressLine describes a run that has read newRows, and newShare of its input, in elapsed.
func progressLine(rows emulate.Rows, newRows int64, share, newShare float64, elapsed time.Duration) string {
	line := fmt.Sprintf("%s read, %s/s, %s written", human.Count(rows.Read),
		human.Count(int64(float64(newRows)/elapsed.Seconds())), human.Count(rows.Written))
	if rows.Rejected > 0 {
		line += ", " + human.Count(rows.Rejected) + " rejected"
	}
	if rows.Shed > 0 {
		line += ", " + human.Count(rows.Shed) + " shed"
	}
	if share < 0 {
		return line
	}
	if newShare > 0 && share < 1 {
		line += fmt.Sprintf(", %s left", time.Duration(float64(elapsed)*(1-share)/newShare).Round(time.Second))
	}
	full := int(share * barCells)
	return fmt.Sprintf("%s%s %3d%%  %s", strings.Repeat("█", full), strings.Repeat("░", barCells-full), int(share*100), line)
}

// showDiscards returns a function that prints the first few rejected and late rows.
func showDiscards(c *console) func(rejects.Entry) {
	var mu sync.Mutex
	shown := map[rejects.Kind]int{}
	return func(e rejects.Entry) {
		mu.Lock()
		defer mu.Unlock()
		if shown[e.Kind]++; shown[e.Kind] > shownDiscards {
			return
		}
		where := e.Where()
		if where == "" {
			where = "site " + e.Site
		}
		c.say("%s: %s row: %s", where, e.Kind, e.Reason)
	}
}

// summarize writes the closing summary of a run.
func summarize(c *console, report emulate.Report, f *runFlags) {
	verb := "Done"
	if !report.Finished {
		verb = "Stopped"
	}
	c.say("%s in %s: %s read, %s late, %s rejected, %s written.", verb, human.Millis(1000*report.Seconds),
		human.Plural(report.Read, "row"), human.Count(report.Late), human.Count(report.Rejected), human.Count(report.Written))
	if report.Repeated > 0 {
		c.say("Dropped as repeats: %s.", human.Plural(report.Repeated, "row"))
	}
	if report.Shed > 0 {
		c.say("Shed under load, and in no result: %s.", human.Plural(report.Shed, "row"))
	}
	if len(report.Links) > 0 {
		c.say("The WAN carried %s, at a cost of %s.", human.Bytes(report.WANBytes), human.Number(report.WANCost))
	}
	if partials := show.Partials(report.Relays()); partials != "" {
		c.say("Partials: %s.", partials)
	}
	for _, b := range report.Budgets[:min(len(report.Budgets), shownDiscards)] {
		if b.DailyBudget > 0 {
			c.say("The link between %s and %s has spent %s of today's %s.", b.Between[0], b.Between[1], human.Bytes(b.Spent), human.Bytes(b.DailyBudget))
		}
	}
	if files := report.Rejects; len(files) > 0 {
		where := strings.Join(files[:min(len(files), shownDiscards)], ", ")
		if len(files) > shownDiscards {
			where += fmt.Sprintf(" and %d more files there", len(files)-shownDiscards)
		}
		c.say("The rows that were left out are in %s, each with its reason.", where)
	}
	if report.Late > 0 {
		c.say("To wait longer for rows that come out of order, lengthen the delay in WATERMARK.")
	}
	switch {
	case report.Finished:
	case f.dataDir != "":
		c.say("Run the same command again to carry on.")
	case f.texts != nil:
		c.say("Windows that were still open were not written.")
	case len(report.Undelivered) > 0:
		c.say("What was still on its way from %s was not written, nor were open windows. With --data-dir, a rerun would carry on.",
			strings.Join(report.Undelivered, ", "))
	default:
		c.say("Windows that were still open were not written. With --data-dir, a rerun would carry on.")
	}
}
