package cli

import (
	"io"

	"github.com/spf13/cobra"

	"github.com/headwater/headwater/internal/demo"
)

func demoCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use:   "demo",
		Short: "Watch 2 hubs and 9 spokes work through a cut link",
		Long: "Demo runs examples/sensors for six seconds: generated readings at nine factories, local alerts,\n" +
			"global statistics, and a link that is cut and healed. The same pipeline runs beside it with\n" +
			"central placement, and the two are compared. It needs no files and no network.",
		Example: "  headwater demo",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			stdout := newConsole().stdout()
			if !asJSON {
				_, err := demo.Run(command.Context(), stdout)
				return err
			}
			outcome, err := demo.Run(command.Context(), io.Discard)
			if err != nil {
				return err
			}
			return writeJSON(stdout, outcome)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "write only the comparison, as JSON")
	return command
}
