package cli

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/cli/show"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/identity"
	"github.com/headwater/headwater/internal/nodeconfig"
	"github.com/headwater/headwater/internal/option"
	"github.com/headwater/headwater/internal/topology"
)

type tokenFlags struct {
	api.TokenRequest
	ttl string
}

func tokenCommand() *cobra.Command {
	var f tokenFlags
	command := callsHub(&cobra.Command{
		Use:   "token",
		Short: "Make a token that enrols a site, or one for an operator",
		Long: "Token makes a token, and writes only that to standard output. How to use it goes to standard\n" +
			"error. A token holds the hub's addresses and the fingerprint of the fleet's CA.",
		Example: "  headwater token --site lyon\n  headwater token --region eu --uses 200 --ttl 7d\n" +
			"  headwater token --role read-only --note dashboard > dashboard.token",
		Args:    takesNone,
		PreRunE: func(command *cobra.Command, _ []string) error { return f.check(command) },
	}, f.run)
	flags := command.Flags()
	flags.StringVar((*string)(&f.Role), "role", string(api.Join), "the token's `role`: join, admin or read-only")
	flags.StringVar(&f.Site, "site", "", "enrol only nodes of the site with this `name`, which may exist")
	flags.StringVar(&f.Region, "region", "", "enrol only sites of the region with this `name`, and let them merge their partials there")
	flags.StringVar(&f.Tier, "tier", "", "the `tier` that it enrols, hub or spoke (default: the site's, or spoke)")
	flags.IntVar(&f.Uses, "uses", 0, "the `number` of nodes that it enrols (default 1)")
	flags.StringVar(&f.ttl, "ttl", "", "the `time` for which it works (default: a day for a join token, else no end)")
	flags.StringVar(&f.Note, "note", "", "`text` that the list of tokens shows")
	command.AddCommand(tokenListCommand(), tokenRevokeCommand())
	return command
}

func (f *tokenFlags) check(command *cobra.Command) error {
	if roles := []string{string(api.Join), string(api.Admin), string(api.ReadOnly)}; !slices.Contains(roles, string(f.Role)) {
		return diag.Errorf(diag.Pos{}, "--role cannot be %q", f.Role).WithHint("%s", diag.Suggest(string(f.Role), "roles", roles))
	}
	for _, flag := range []string{"site", "region", "tier", "uses"} {
		if f.Role != api.Join && command.Flags().Changed(flag) {
			return diag.Errorf(diag.Pos{}, "--%s is only for a join token", flag).WithHint("leave it out: an operator's token covers the whole fleet")
		}
	}
	if mistake := topology.CheckTier(topology.Tier(f.Tier), diag.Pos{}); f.Tier != "" && mistake != nil {
		return mistake
	}
	if f.ttl != "" {
		life, ok := option.ParseDuration(f.ttl)
		if !ok || life < time.Second {
			return diag.Errorf(diag.Pos{}, "--ttl cannot be %q", f.ttl).WithHint("give a second or more, with its unit, such as 30min, 12h or 7d")
		}
		f.TTLSeconds = int64(life / time.Second)
	}
	if command.Flags().Changed("uses") {
		return checkRange("uses", f.Uses, 1, math.MaxInt32)
	}
	return nil
}

func (f *tokenFlags) run(ctx context.Context, s *session, _ []string) error {
	a, err := ask[api.Token](ctx, s, call{route: api.RouteNewToken, body: f.TokenRequest})
	if err != nil {
		return err
	}
	token, err := identity.ParseToken(a.value.Token)
	if err != nil {
		return fmt.Errorf("cannot read what the hub made: %w", err)
	}
	s.tell(show.NewToken(a.value, !slices.ContainsFunc(token.Addresses, func(address string) bool { return !nodeconfig.IsLoopback(address) })))
	return s.result(a, show.Lines(a.value.Token))
}

func tokenListCommand() *cobra.Command {
	return callsHub(&cobra.Command{
		Use:     "list",
		Short:   "List the tokens that still work, without their secrets",
		Example: "  headwater token list",
		Args:    takesNone,
	}, func(ctx context.Context, s *session, _ []string) error {
		return report(ctx, s, call{route: api.RouteTokens}, func(list api.Tokens) string { return show.Tokens(list, time.Now()) })
	})
}

func tokenRevokeCommand() *cobra.Command {
	return callsHub(&cobra.Command{
		Use:     "revoke ID",
		Short:   "End a token; the nodes that it has enrolled stay",
		Example: "  headwater token revoke 3fa9c1d07b52",
		Args:    takesOne("token's ID"),
	}, func(ctx context.Context, s *session, args []string) error {
		if token, err := identity.ParseToken(args[0]); err == nil {
			args = []string{token.ID}
		}
		return report(ctx, s, call{route: api.RouteRevokeToken, args: args}, func(t api.Token) string {
			return show.Lines(fmt.Sprintf("The %s token %s is revoked.", t.Role, t.ID))
		})
	})
}
