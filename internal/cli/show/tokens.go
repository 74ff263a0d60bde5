package show

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/human"
	"github.com/headwater/headwater/internal/topology"
)

// Tokens lists tokens.
func Tokens(list api.Tokens, now time.Time) string {
	rows := [][]string{{"ID", "ROLE", "SITE", "REGION", "TIER", ">USES LEFT", "CREATED", "EXPIRES", "NOTE"}}
	for _, t := range list.Tokens {
		uses, expires := none, "never"
		if t.Role == api.Join {
			uses = strconv.Itoa(t.UsesLeft)
		}
		if !t.Expires.IsZero() {
			expires = "in " + human.Span(t.Expires.Sub(now))
		}
		rows = append(rows, []string{t.ID, string(t.Role), orNone(t.Site), orNone(t.Region), orNone(t.Tier), uses, ago(t.Created, now), expires, t.Note})
	}
	var out page
	out.table("", rows)
	return out.String()
}

// NewToken says how to use a token that was just made. loopback says that it holds only such addresses.
func NewToken(t api.Token, loopback bool) string {
	life := "until it is revoked"
	if !t.Expires.IsZero() {
		life = "for " + human.Span(t.Expires.Sub(t.Created).Round(time.Second))
	}
	var out page
	if t.Role == api.Join {
		out.joining(t, life)
	} else {
		out.line("The %s token %s works %s, and is shown only this once.", t.Role, t.ID, life)
		out.line("Give it to a command in HEADWATER_TOKEN, or with --token-file.")
	}
	if loopback {
		out.line("It names only a loopback address. For other machines, start the hub with --listen and --advertise.")
	}
	return out.String()
}

func (p *page) joining(t api.Token, life string) {
	what, command := plural(t.UsesLeft, cmp.Or(t.Tier, string(topology.Spoke))), []string{"headwater node", "--site NAME", "--join " + t.Token}
	if t.Site != "" {
		what, command = fmt.Sprintf("%s of the site %s", plural(t.UsesLeft, "node"), t.Site), []string{command[0], command[2]}
	}
	if t.Region != "" {
		what, command = what+" in the region "+t.Region, append(command, "--region "+t.Region)
	}
	p.line("The join token %s enrols %s, and works %s. Run this there:", t.ID, what, life)
	p.line("")
	p.line("  %s", strings.Join(command, " "))
	p.line("")
	if t.Tier == string(topology.Hub) {
		p.line("A hub's node also needs --listen and --advertise, so that spokes can reach it.")
	} else {
		p.line("Add --source TABLE or --source TABLE.OPTION=VALUE for each source that it has.")
	}
	if t.Site != "" {
		p.line("In a site of several nodes, each also needs its own --node and --peer-listen.")
	}
}
