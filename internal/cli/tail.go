package cli

import (
	"cmp"
	"context"
	"math"
	"net/url"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/cli/show"
	"github.com/headwater/headwater/internal/diag"
)

const (
	defaultLast = 10
	// pollSeconds is how long the hub may hold a request. It adds to the time to notice a frozen node.
	pollSeconds = 5
	// leastPoll paces the requests to a hub that answers at once with no rows.
	leastPoll = 200 * time.Millisecond
)

type tailFlags struct {
	table, site   string
	last          int
	all, noFollow bool
}

func tailCommand() *cobra.Command {
	var f tailFlags
	command := callsHub(&cobra.Command{
		Use:   "tail NAME",
		Short: "Follow a pipeline's results",
		Long: "Tail shows the rows of a pipeline's bare SELECT, which the hub keeps, until the pipeline ends or\n" +
			"Ctrl-C. It rides through the loss of a hub's node with no row lost or repeated. With --table it\n" +
			"shows what is written to that sink from now on.\n\n" +
			"It writes a table on a terminal, else JSON Lines.",
		Example: "  headwater tail totals\n  headwater tail totals --all --no-follow > totals.jsonl\n" +
			"  headwater tail totals --table alerts --site lyon",
		Args:    takesOne(pipelineName),
		PreRunE: func(command *cobra.Command, _ []string) error { return f.check(command) },
	}, func(ctx context.Context, s *session, args []string) error {
		if err := f.follow(ctx, s, args); ctx.Err() == nil {
			return err
		}
		return nil
	})
	flags := command.Flags()
	flags.StringVar(&f.table, "table", "", "show what is written to the sink with this `name`")
	flags.StringVar(&f.site, "site", "", "for a local sink, the `name` of the site")
	flags.IntVar(&f.last, "last", defaultLast, "start this `number` of rows before the end")
	flags.BoolVar(&f.all, "all", false, "start at the oldest row that is kept")
	flags.BoolVar(&f.noFollow, "no-follow", false, "stop once no more rows are waiting")
	flags.Lookup("json").Usage = "write JSON Lines even on a terminal"
	return command
}

func (f *tailFlags) check(command *cobra.Command) error {
	if f.all && command.Flags().Changed("last") {
		return conflict("all", "last")
	}
	for _, flag := range []string{"all", "last", "no-follow"} {
		if f.table != "" && command.Flags().Changed(flag) {
			return diag.Errorf(diag.Pos{}, "--%s cannot go with --table, which shows only what is written from now on", flag).
				WithHint("read earlier rows from the sink itself")
		}
	}
	return checkRange("last", f.last, 0, math.MaxInt32)
}

func (f *tailFlags) follow(ctx context.Context, s *session, args []string) error {
	layOut := show.JSONLines
	if s.outIsTerminal && !s.asJSON {
		layOut = new(show.Table).Add
	}
	for cursor := ""; ; {
		began := time.Now()
		var page api.Results
		if err := s.Do(ctx, api.RouteResults, args, f.query(cursor), nil, &page); err != nil {
			return err
		}
		if !f.noFollow {
			s.Patience = math.MaxInt64
			s.Retrying = func(err error) { s.say("Trying again until Ctrl-C: %v", err) }
		}
		if page.Skipped {
			s.say("warning: some rows are missing here, as they are no longer kept")
		}
		if err := s.print(layOut(page.Rows)); err != nil {
			return err
		}
		if f.noFollow && cursor == "" && len(page.Rows) == 0 {
			s.say("There are no rows to show. Only those of a bare SELECT, or of Print in Go, are kept.")
		}
		if cursor = cmp.Or(page.Cursor, cursor); len(page.Rows) > 0 {
			continue
		}
		if page.Ended || f.noFollow {
			return nil
		}
		time.Sleep(leastPoll - time.Since(began))
	}
}

func (f *tailFlags) query(cursor string) url.Values {
	q := query("table", f.table, "site", f.site, "cursor", cursor)
	if cursor == "" && f.all {
		q.Set("last", "-1")
	} else if cursor == "" {
		q.Set("last", strconv.Itoa(f.last))
	}
	if !f.noFollow {
		q.Set("wait", strconv.Itoa(pollSeconds))
	}
	return q
}
