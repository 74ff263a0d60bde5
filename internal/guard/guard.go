// Package guard holds a site to its residency rules, beyond the frames that the planner checks. It
// decides what a pipeline may read and write at a node that has a rule of its own, and what may leave
// of a node's messages. It is pure.
package guard

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/option"
	"github.com/headwater/headwater/internal/residency"
)

// Announce returns the rules among a source's options, or nil. They hold only names.
func Announce(options option.List) (rules map[string]string) {
	for _, o := range residency.Options(options) {
		if rules == nil {
			rules = map[string]string{}
		}
		rules[o.Key] = o.Value
	}
	return rules
}

// Ruled reports whether any of some sources has a rule.
func Ruled(sources []api.Source) bool {
	return slices.ContainsFunc(sources, func(s api.Source) bool { return len(s.Residency) > 0 })
}

// Rules returns the options that hold a table of g to the rules of all of a site's nodes. Only the
// first that has a rule can vouch for code. Each sink passes, as CheckSink judges those by where they write.
func Rules(g *graph.Graph, table *graph.Table, sources []api.Source) (options option.List) {
	var rules map[string]string
	for _, s := range sources {
		switch {
		case !strings.EqualFold(s.Table, table.Name):
		case rules == nil:
			rules = maps.Clone(s.Residency)
		default:
			tighten(rules, s.Residency)
		}
	}
	if len(rules) == 0 {
		return nil
	}
	var sinks []string
	for _, t := range g.Tables {
		if name := strings.Trim(t.Name, " \t\r\n`"); name != "" && !strings.ContainsAny(name, ",;$") {
			sinks = append(sinks, name)
		}
	}
	if len(sinks) > 0 {
		rules[residency.SinksOption] = strings.Join(sinks, ",")
	}
	for _, key := range slices.Sorted(maps.Keys(rules)) {
		options = append(options, option.Option{Key: key, Value: rules[key]})
	}
	return options
}

func tighten(rules, more map[string]string) {
	if whole := more[residency.SourceOption]; whole != "" && !strings.EqualFold(rules[residency.SourceOption], residency.Site.String()) {
		rules[residency.SourceOption] = whole
	}
	for _, key := range []string{residency.SiteColumnsOption, residency.RegionColumnsOption} {
		if more[key] != "" && more[key] != rules[key] {
			rules[key] = strings.TrimPrefix(rules[key]+","+more[key], ",")
		}
	}
}

// Announced returns a node's options for a table as far as a hub can tell. For a value that the node
// keeps to itself it assumes the one that binds least, and leaves the rest to the node.
func Announced(g *graph.Graph, table *graph.Table, sources []api.Source) (options option.List) {
	for _, s := range sources {
		if !strings.EqualFold(s.Table, table.Name) {
			continue
		}
		options = append(option.List{}, options...)
		for _, key := range s.Options {
			value, known := map[string]string{"connector": "filesystem", "format": "", "csv.header": "true"}[strings.TrimPrefix(key, "value.")]
			if !known {
				value = "${" + strings.ReplaceAll(s.Table, " ", "_") + "}"
			}
			if !strings.HasPrefix(key, residency.SourceOption) {
				options = append(options, option.Option{Key: key, Value: value})
			}
		}
	}
	return append(options, Rules(g, table, sources)...)
}

// Describe lists the rules of some sources, sorted.
func Describe(sources []api.Source) (all []api.Rule) {
	for _, s := range sources {
		var options option.List
		for key, value := range s.Residency {
			options = append(options, option.Option{Key: key, Value: value})
		}
		policy, _ := residency.Parse(options) // The node has checked them.
		for _, rule := range policy {
			all = append(all, api.Rule{Source: s.Table, Column: rule.Column, BoundTo: rule.Reach.String()})
		}
	}
	slices.SortFunc(all, func(a, b api.Rule) int {
		return cmp.Or(cmp.Compare(a.Source, b.Source), cmp.Compare(a.Column, b.Column), cmp.Compare(a.BoundTo, b.BoundTo))
	})
	return slices.Compact(all)
}
