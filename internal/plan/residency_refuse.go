package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/residency"
	"github.com/headwater/headwater/internal/topology"
)

// refusal says that a rule would be broken.
func refusal(pos diag.Pos, tie residency.Tie, way string, args ...any) *diag.Error {
	rule := tie.Owner()
	if at := tie.Pos.String(); at != "" {
		rule += " at " + at
	}
	if tie.Widened != "" {
		rule += " (" + tie.Widened + ")"
	}
	return diag.Errorf(pos, "%s is bound to its %s by %s, but would leave %s", tie.Subject(), tie.Reach, rule, fmt.Sprintf(way, args...))
}

// checkSend returns a *diag.Error if a Send takes bound values too far. readers has the first of each step.
func (r *rules) checkSend(send *Step, readers []*Step) error {
	from, to, reader := send.at.site, send.For, readers[readers[send.ID].ID].Node
	route := fmt.Sprintf("from %s to %s", from.Name, to.Name)
	rows := send.carries() + " for " + title(reader)
	if send.carries() == "partials" {
		rows = "partials of " + title(reader)
	}
	central := r.plan.Placement == Central && len(send.Node.Inputs) == 0
	if central {
		reader, rows = send.Node, "raw rows of central placement"
	}
	refuse := func(tie residency.Tie, hint, way string, args ...any) error {
		switch {
		case central:
			hint = "central placement sends every column that a query uses; use --placement auto"
		case tie.Code != "":
			hint = codeHint(tie)
		case r.plan.fleetHub != nil && tie.Reach == residency.Region && slices.ContainsFunc(r.plan.Graph.Nodes, isRegional):
			hint = "in a fleet, regional views and sinks run at the hub; use a LOCAL view or sink, or a hub in region " + from.Region
		case tie.Reach == residency.Region:
			hint += "; a hub in region " + from.Region + " would do, if no other region had the source"
		}
		return refusal(reader.Pos, tie, way+", %s", append(args, route)...).WithHint("%s", hint)
	}
	for i, label := range send.Bound.Columns {
		tie, barred := label.Barring(from, to)
		if !barred {
			continue
		}
		switch part, name := send.Bound.Part(i), send.Schema[i].Name; {
		case part.Key:
			return refuse(tie, "group by columns that are not bound, give each class a COUNT(*) FILTER (WHERE ...), or "+r.stay(tie, reader), "as the key %q of the %s", name, rows)
		case part.Counted:
			return refuse(tie, r.countThere(tie), "%s", part.Way)
		case part.Way != "":
			return refuse(tie, "counts, sums, means and variances may leave, also by windows of a second or more; or "+r.stay(tie, reader), "%s", part.Way)
		case strings.HasPrefix(name, "$"):
			return refuse(tie, r.stay(tie, reader), "in the hidden column %q, which orders the %s", name, rows)
		default:
			return refuse(tie, r.rowsHint(tie, reader), "in column %q of the %s", name, rows)
		}
	}
	if tie, barred := send.Bound.Time.Barring(from, to); barred {
		return refuse(tie, "only the bounds of windows may leave, so aggregate in a window first", "as the watermark of the %s", rows)
	}
	if tie, barred := send.Bound.Origin.Barring(from, to); barred {
		return refuse(tie, r.stay(tie, reader), "as the split, line or watermark that goes with each of the %s", rows)
	}
	return nil
}

func title(n *graph.Node) string {
	if _, windowed := n.Op.(*graph.Aggregate); windowed && n.Name == "" {
		return "this aggregate"
	}
	return n.Title()
}

// scope returns the widest in which a rule holds, and what that stands for. A fleet's regional copies run at its hub.
func (r *rules) scope(tie residency.Tie) (graph.Scope, residency.Reach) {
	if tie.Reach == residency.Region && r.plan.fleetHub == nil {
		return graph.Regional, residency.Region
	}
	return graph.Local, residency.Site
}

// stay says how to have a result written where its values are.
func (r *rules) stay(tie residency.Tie, reader *graph.Node) string {
	scope, _ := r.scope(tie)
	if reader.Name != "" {
		return fmt.Sprintf("put %s and its sink in a %s task", reader.Title(), scope)
	}
	return fmt.Sprintf("write the result where it is, to a sink with 'scope' = '%s'", scope)
}

func (r *rules) rowsHint(tie residency.Tie, reader *graph.Node) string {
	switch _, sink := reader.Op.(*graph.Sink); {
	case sink && reader.Scope() == graph.Local:
		return "give each site all of the sink's sources, so that it can write its own rows"
	case sink:
		return "leave the column out, count or sum it, or " + r.stay(tie, reader)
	case reader.Name != "":
		return r.stay(tie, reader)
	}
	scope, area := r.scope(tie)
	return fmt.Sprintf("if it needs no rows of another %s, put it in a %s VIEW, give each %[1]s all of its sources, and select from that what is not bound",
		area, strings.ToUpper(string(scope)))
}

func (r *rules) countThere(tie residency.Tie) string {
	scope, area := r.scope(tie)
	hint := fmt.Sprintf("the result of each %s may leave: aggregate in a %s VIEW", area, strings.ToUpper(string(scope)))
	if tie.Site != "" && r.plan.fleetHub != nil { // A site's rule cannot change a fleet's plan.
		return hint
	}
	return fmt.Sprintf("%s, or add %s() to GROUP BY", hint, strings.ToUpper(area.String()))
}

func codeHint(tie residency.Tie) string {
	name := "list " + tie.Code
	if strings.Contains(tie.Code, "#") {
		name = "give it a Name, and list that"
	}
	return fmt.Sprintf("all that Go code makes is as bound as what it reads; if %s gives out no bound value, %s in '%s' beside the rule of %s",
		tie.Code, name, residency.CodeOption, tie.Owner())
}

// checkSink returns a *diag.Error if a sink would hand bound values to a system that nobody has vouched for.
func checkSink(step *Step, rows residency.Stream) error {
	name := step.Node.Op.(*graph.Sink).Table.Name
	for i, label := range rows.Columns {
		if tie, barred := label.Distrusting(name); barred {
			connector, _ := step.Options.Find("connector")
			return refusal(step.Node.Pos, tie, "in column %q of sink %q, which %s writes to an outside system", step.Schema[i].Name, name, step.at.site.Name).
				WithHint("if what connector '%s' writes to is within the %s, list %s in '%s' beside the rule of %s",
					connector.Value, tie.Reach, name, residency.SinksOption, tie.Owner())
		}
	}
	return nil
}

// checkSupply returns a *diag.Error if reference data with bound values would go too far.
func checkSupply(supply *Supply, from, to *topology.Site, lookup *graph.Node) error {
	for i, label := range supply.Bound.Columns {
		if tie, barred := label.Barring(from, to); barred {
			return refusal(lookup.Pos, tie, "in column %q of reference data, from %s to %s", supply.Reference.Rows().Schema[i].Name, from.Name, to.Name).
				WithHint("give each site that joins it an instance of its own, and join in a LOCAL VIEW")
		}
	}
	return nil
}

// ExplainedRule is a residency rule, which the plan keeps.
type ExplainedRule struct {
	Source  string   `json:"source"`
	Column  string   `json:"column,omitempty"` // Empty for the whole source.
	BoundTo string   `json:"bound_to"`         // "site" or "region".
	SetBy   string   `json:"set_by"`           // "pipeline" or "site".
	Sites   []string `json:"sites"`            // Those that read the source under it.
	Why     string   `json:"why,omitempty"`    // Why it binds more than it names.
}

func (r *rules) explain() (all []ExplainedRule) {
	if r == nil {
		return nil
	}
	var each []ExplainedRule
	for _, key := range r.order {
		for _, rule := range r.sources[key].Rules {
			e := ExplainedRule{rule.Table, rule.Column, rule.Reach.String(), "pipeline", []string{key.site.Name}, rule.Widened}
			if rule.Site != "" {
				e.SetBy = "site"
			}
			each = append(each, e)
		}
	}
	for _, alike := range groupBy(each, func(e ExplainedRule) [5]string { return [...]string{e.Source, e.Column, e.BoundTo, e.SetBy, e.Why} }) {
		for _, other := range alike[1:] {
			alike[0].Sites = append(alike[0].Sites, other.Sites...)
		}
		alike[0].Sites = distinct(alike[0].Sites)
		all = append(all, alike[0])
	}
	return all
}

func (e ExplainedRule) String() string {
	text := fmt.Sprintf("%s.%s stays within its %s at %s, by the %s's rule", e.Source, cmp.Or(e.Column, "*"), e.BoundTo, listed(e.Sites), e.SetBy)
	if e.Why != "" {
		text += ": " + e.Why
	}
	return text
}
