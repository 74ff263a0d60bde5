package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/identity"
)

// takesOne demands one argument, which what describes.
func takesOne(what string) cobra.PositionalArgs {
	return func(command *cobra.Command, args []string) error {
		if len(args) != 1 {
			return fmt.Errorf("%s takes one %s, and was given %d", command.Name(), what, len(args))
		}
		return nil
	}
}

// takesNone refuses any argument. It suggests a subcommand, if there are some.
func takesNone(command *cobra.Command, args []string) error {
	if len(args) == 0 {
		return nil
	}
	if !command.HasSubCommands() {
		return fmt.Errorf("%s takes no argument, and was given %d", command.Name(), len(args))
	}
	var names []string
	for _, sub := range command.Commands() {
		names = append(names, sub.Name())
	}
	return diag.Errorf(diag.Pos{}, "%s has no command %q", command.Name(), args[0]).WithHint("%s", diag.Suggest(args[0], "commands", names))
}

// refuseToken keeps a token that was given in place of a file out of the message about that file.
func refuseToken(path, taker, flag string) error {
	if _, err := identity.ParseToken(path); err == nil {
		return diag.Errorf(diag.Pos{}, "%s takes a file, and was given a token", taker).WithHint("give the token to %s", flag)
	}
	return nil
}

func conflict(flag, other string) error {
	return diag.Errorf(diag.Pos{}, "--%s and --%s cannot go together", flag, other).WithHint("keep one")
}

func checkRange(flag string, value, least, greatest int) error {
	if value < least || value > greatest {
		return diag.Errorf(diag.Pos{}, "--%s cannot be %d", flag, value).WithHint("give a number from %d to %d", least, greatest)
	}
	return nil
}
