package show

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/human"
	"github.com/headwater/headwater/internal/rejects"
)

// mostRowRunes is how much of a rejected row is shown.
const mostRowRunes = 200

// Logs writes a line for each entry.
func Logs(logs api.Logs) string {
	var out page
	for _, l := range logs.Lines {
		message := l.Message
		if l.Pipeline != "" {
			message = l.Pipeline + ": " + message
		}
		out.message("%s %-5s %s %s", l.Time.UTC().Format("2006-01-02T15:04:05.000Z"), strings.ToUpper(l.Level), l.Node, message)
	}
	return out.String()
}

// Rejects says of each row where it was read and why it was left out, and shows its start.
func Rejects(list api.Rejects) string {
	var out page
	var keepers []string
	for _, raw := range list.Rows {
		var e struct {
			rejects.Entry
			Text     string `json:"row"`
			Withheld bool   `json:"withheld"`
		}
		if json.Unmarshal(raw, &e) != nil || e.Reason == "" {
			out.line("%s", raw)
			continue
		}
		out.message("%s at %s: %s", e.Kind, strings.TrimSuffix(e.Site+", "+e.Where(), ", "), e.Reason)
		if e.Withheld && !slices.Contains(keepers, e.Site) {
			keepers = append(keepers, e.Site)
		}
		if e.Kind == rejects.Replayed || e.Withheld {
			continue
		}
		row := []rune(strings.ReplaceAll(e.Text, "\t", `\t`))
		if len(row) > mostRowRunes {
			row = append(row[:mostRowRunes], []rune("...")...)
		}
		out.line("  %s", cmp.Or(string(row), "(an empty row)"))
	}
	if keepers != nil {
		out.line("A residency rule withholds the rows of %s. To see them whole, run this command there, with the node's --data-dir.",
			human.List(keepers, mostNames))
	}
	return out.String()
}

// Unreached warns of the nodes whose part of an answer is missing.
func Unreached(nodes []api.Unreached) string {
	var out page
	for _, set := range groups(nodes, func(u api.Unreached) string { return u.Reason }) {
		names := each(set, func(u api.Unreached) string { return strings.TrimSuffix(u.Site+"/"+u.Node, "/") })
		out.line("warning: nothing from %s: %s", human.List(slices.Compact(names), mostNames), set[0].Reason)
	}
	return out.String()
}
