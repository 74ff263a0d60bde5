package cli

import (
	"context"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/cli/show"
)

const pipelineName = "pipeline's name"

func listCommand() *cobra.Command {
	return callsHub(&cobra.Command{
		Use:     "list",
		Short:   "List the fleet's pipelines",
		Example: "  headwater list",
		Args:    takesNone,
	}, func(ctx context.Context, s *session, _ []string) error {
		return report(ctx, s, call{route: api.RoutePipelines}, func(list api.Pipelines) string {
			if len(list.Pipelines) == 0 && !s.asJSON {
				s.say("There are no pipelines. `headwater submit PIPELINE.sql` starts one.")
			}
			return show.Pipelines(list, time.Now())
		})
	})
}

func statusCommand() *cobra.Command {
	var all bool
	command := callsHub(&cobra.Command{
		Use:   "status NAME",
		Short: "Show a pipeline's tasks, and why a window is still open",
		Long: "Status asks each site how its part of a pipeline is. For the earliest open window it names the\n" +
			"sites, sources and splits that hold it, since when, and whether each is quiet, cut off, blocked\n" +
			"or has a bad clock.",
		Example: "  headwater status totals\n  headwater status totals --all",
		Args:    takesOne(pipelineName),
	}, func(ctx context.Context, s *session, args []string) error {
		return report(ctx, s, call{route: api.RouteStatus, args: args}, func(status api.Status) string { return show.Status(status, time.Now(), all) })
	})
	command.Flags().BoolVar(&all, "all", false, "show every site, in place of a summary of many")
	return command
}

func stopCommand() *cobra.Command {
	var remove, yes bool
	command := callsHub(&cobra.Command{
		Use:   "stop NAME",
		Short: "Stop a pipeline, or delete it",
		Long: "Stop ends a pipeline's tasks and keeps their state, so that submit resumes it. A site that is\n" +
			"cut off stops when it next reaches the hub.",
		Example: "  headwater stop totals\n  headwater stop totals --delete",
		Args:    takesOne(pipelineName),
	}, func(ctx context.Context, s *session, args []string) error {
		route, outcome := api.RouteStop, "Pipeline %s is stopped. Its state is kept: submit it again to resume."
		if remove {
			route, outcome = api.RouteDelete, "Pipeline %s is deleted, with its state."
		}
		if remove && !yes {
			if err := s.confirm(ctx, "Delete %s, with its state, its versions and the results that the hub keeps?", args[0]); err != nil {
				return err
			}
		}
		return report(ctx, s, call{route: route, args: args}, func(p api.Pipeline) string { return show.Lines(fmt.Sprintf(outcome, p.Name)) })
	})
	command.Flags().BoolVar(&remove, "delete", false, "also drop its state, versions and kept results")
	addYes(command, &yes)
	return command
}
