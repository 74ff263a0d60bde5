package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/headwater/headwater/internal/agent"
	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/cli/show"
	"github.com/headwater/headwater/internal/datadir"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/emulate"
	"github.com/headwater/headwater/internal/flow"
	"github.com/headwater/headwater/internal/node"
	"github.com/headwater/headwater/internal/rejects"
	"github.com/headwater/headwater/internal/runtime"
)

// maxShownBytes bounds the rows that are listed of a run.
const maxShownBytes = 64 << 20

type rejectsFlags struct {
	runFlags
	site        string
	lines       int
	replay, all bool
}

func rejectsCommand(program *flow.Program) *cobra.Command {
	f := rejectsFlags{runFlags: runFlags{pipelineFlags: pipelineFlags{program: program}}}
	command := &cobra.Command{
		Use:   "rejects NAME | PIPELINE.sql",
		Short: "Show a pipeline's rejected and late rows, or replay them once it is mended",
		Long: "Rejects shows the latest rows that were left out: by a fleet's pipeline, or by the last run of a file.\n\n" +
			"With --replay the mended pipeline reads the rejected rows again, each once. In a fleet, or with the\n" +
			"--data-dir of a run, they join the other rows, and are late for windows that have closed. Otherwise\n" +
			"they make results of their own, and file sinks write those beside the others, as in out.replay1.csv.",
		Example: "  headwater rejects totals --site lyon\n  headwater rejects totals --replay\n" +
			"  headwater rejects pipeline.sql\n  headwater rejects pipeline.sql --replay",
	}
	flags := command.Flags()
	if f.addTo(command); program == nil {
		command.Args = takesOne("pipeline's name or file")
		callsHub(command, f.inFleet)
		flags.StringVar(&f.site, "site", "", "only the fleet's site with this `name`")
		flags.Lookup("data-dir").Usage = "the `folder` of the run, of a node whose rows to show, or of the hub whose token to use"
	} else {
		command.Example = "  " + programName() + " rejects\n  " + programName() + " rejects --replay"
		flags.String("data-dir", "", "the `folder` of the run")
		flags.Bool("json", false, "write the answer as JSON")
	}
	flags.StringVar(&f.rejects, "rejects", "", "the `folder` in which the run has kept the rows, if not the default")
	flags.BoolVar(&f.replay, "replay", false, "have the pipeline read the rejected rows again")
	flags.BoolVar(&f.all, "all", false, "also replay late rows, and those that another of its queries may have counted")
	addLines(command, &f.lines, "the `number` of rows from each node")
	inFleet := command.RunE
	command.RunE = func(command *cobra.Command, args []string) error {
		local, unfit := program != nil || strings.EqualFold(filepath.Ext(args[0]), ".sql"), []string{"rejects", "topology", "placement"}
		if local {
			unfit = []string{"site", "hub", "token", "token-file"}
		}
		f.dataDir, f.asJSON = flags.Lookup("data-dir").Value.String(), flags.Lookup("json").Value.String() == "true"
		switch i := slices.IndexFunc(unfit, flags.Changed); {
		case i >= 0:
			return diag.Errorf(diag.Pos{}, "--%s does not go with %s", unfit[i], f.path(args)).
				WithHint("a name that ends in .sql is a file that was run here, and any other a pipeline of the fleet")
		case f.all && !f.replay:
			return diag.Errorf(diag.Pos{}, "--all is for --replay").WithHint("to see more rows, give --lines")
		case !local && isSiteFolder(f.dataDir) && os.Getenv(tokenVariable) == "" && !flags.Changed("token") && !flags.Changed("token-file"):
			return f.atSite(args[0])
		case !local:
			return inFleet(command, args)
		}
		return f.ofRun(command.Context(), f.path(args))
	}
	return command
}

func (f *rejectsFlags) inFleet(ctx context.Context, s *session, args []string) error {
	if f.replay {
		a, err := ask[api.Replay](ctx, s, call{route: api.RouteReplay, args: args, query: query("site", f.site, "all", strconv.FormatBool(f.all))})
		if err != nil {
			return err
		}
		defer s.tell(show.Unreached(a.value.Unreached))
		return cmp.Or(s.result(a, show.Replay(a.value)), stillRejected(a.value))
	}
	a, err := ask[api.Rejects](ctx, s, call{route: api.RouteRejects, args: args, query: query("site", f.site, "lines", strconv.Itoa(f.lines))})
	if err != nil {
		return err
	}
	defer s.tell(show.Unreached(a.value.Unreached))
	return s.showRejects(a, a.value)
}

// isSiteFolder reports whether a data directory is that of a node with no token for the hub.
func isSiteFolder(dir string) bool {
	_, err := os.Stat(filepath.Join(dir, node.AdminTokenFile))
	return dir != "" && errors.Is(err, fs.ErrNotExist) && datadir.HasNode(dir)
}

// atSite shows the rows in a node's data directory. They are whole, whatever the hub may see of them.
func (f *rejectsFlags) atSite(pipeline string) error {
	folder, err := agent.RejectsFolder(f.dataDir, pipeline)
	if err != nil {
		return err
	}
	if f.replay {
		return diag.Errorf(diag.Pos{}, "a node replays its rows when its hub asks, and %s has no token for that", f.dataDir).
			WithHint("give --token; the rows stay here. To replay them apart, run `headwater rejects PIPELINE.sql --replay --rejects %s`", folder)
	}
	rows, err := rejects.Latest(folder, f.lines, maxShownBytes)
	list := api.Rejects{Rows: append([]json.RawMessage{}, rows...)}
	return cmp.Or(err, (&session{console: newConsole(), asJSON: f.asJSON}).showRejects(list, list))
}

func (s *session) showRejects(answer any, list api.Rejects) error {
	if len(list.Rows)+len(list.Unreached) == 0 && !s.asJSON {
		s.say("No row was rejected or late.")
	}
	return s.result(answer, show.Rejects(list))
}

func (f *rejectsFlags) ofRun(ctx context.Context, path string) error {
	if f.dataDir != "" && !datadir.HasRun(f.dataDir) {
		return diag.Errorf(diag.Pos{}, "%s holds no run", f.dataDir).WithHint("give the --data-dir that `run` had")
	}
	if _, err := os.Stat(path); err != nil && f.program == nil {
		return unreadable(path, "pipeline", err)
	}
	if _, err := os.Stat(f.rejects); err != nil && f.rejects != "" {
		return diag.Errorf(diag.Pos{}, "cannot read the rows in --rejects: %v", err).WithHint("a run makes that folder only if it leaves a row out")
	}
	s := &session{console: newConsole(), asJSON: f.asJSON}
	f.findRejects(path)
	if _, err := os.Stat(f.rejects); err != nil && f.dataDir == "" {
		s.say("There is no %s. If the run had --data-dir or --rejects, give the same here.", f.rejects)
	}
	if !f.replay {
		rows, err := rejects.Latest(f.rejects, f.lines, maxShownBytes)
		list := api.Rejects{Rows: append([]json.RawMessage{}, rows...)}
		return cmp.Or(err, s.showRejects(list, list))
	}
	var outcome api.Replayed
	left, err := rejects.CountBacklog(f.rejects)
	if err == nil && (left.Ready > 0 || f.all && left.Doubtful > 0) { // Otherwise sinks would write empty files.
		if outcome, err = f.replayRun(ctx, s.console, path); err == nil {
			left, err = rejects.CountBacklog(f.rejects)
		}
	}
	if err != nil {
		return err
	}
	outcome.Ready, outcome.Doubtful, outcome.Unfit = left.Ready, left.Doubtful, left.Unfit
	answer := api.Replay{Nodes: []api.Replayed{outcome}}
	if f.asJSON {
		err = json.NewEncoder(os.Stderr).Encode(answer) // Results have standard output.
	} else {
		s.tell(show.Replay(answer))
	}
	return cmp.Or(err, stillRejected(answer))
}

// stillRejected returns ErrRejected if a replay may have left rows for another.
func stillRejected(r api.Replay) error {
	if len(r.Unreached) > 0 || slices.ContainsFunc(r.Nodes, func(n api.Replayed) bool { return n.Ready > 0 || n.Unfinished }) {
		return ErrRejected
	}
	return nil
}

func (f *rejectsFlags) replayRun(ctx context.Context, c *console, path string) (outcome api.Replayed, err error) {
	p, err := f.planFor(path)
	if err != nil {
		return outcome, err
	}
	options := f.options(c, path)
	options.Stop, options.Replay = ctx, &runtime.Replay{ID: "run", All: f.all}
	apart := "to have them make results of their own, give --rejects " + f.rejects + " in place of --data-dir"
	run, err := emulate.Prepare(p, options)
	if other, ok := errors.AsType[datadir.OtherPlan](err); ok {
		other.Mistake.Hint = "the rows cannot join that run; " + apart
	}
	if err != nil {
		return outcome, err
	}
	err = errors.Join(run.Execute(ctx), run.Close())
	finished := err == nil && run.Report().Finished
	total, undoErr := run.Replayed(finished)
	if err = errors.Join(err, undoErr); err != nil {
		return outcome, gravest(err)
	}
	if !finished && f.dataDir == "" {
		return outcome, errors.New("the replay was stopped, so all of its rows are still to be replayed")
	}
	if total.Error != "" && f.dataDir != "" {
		total.Error += "; " + apart
	}
	return api.Replayed{Rows: total.Rows, Reason: total.Error}, nil
}
