package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/headwater/headwater/internal/diag"
)

var errDeclined = errors.New("nothing was changed")

func addYes(command *cobra.Command, yes *bool) {
	command.Flags().BoolVarP(yes, "yes", "y", false, "do not ask for confirmation on a terminal")
}

// confirm asks the person at the terminal, if there is one, whether to go ahead.
func (c *console) confirm(ctx context.Context, format string, args ...any) error {
	if !term.IsTerminal(int(os.Stdin.Fd())) || !term.IsTerminal(int(os.Stderr.Fd())) {
		return nil
	}
	c.tell(diag.Printable(fmt.Sprintf(format, args...)) + " [y/N] ")
	typed := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(os.Stdin).ReadString('\n') // No answer is a no.
		typed <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case <-ctx.Done():
		c.tell("\n")
	case word := <-typed:
		if word == "y" || word == "yes" {
			return nil
		}
	}
	return errDeclined
}
