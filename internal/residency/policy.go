// Package residency reads the rules that bind a source's values to their site or region, and follows
// those values through a pipeline's operators. It is pure. The planner decides what may go where.
package residency

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/option"
	"github.com/headwater/headwater/internal/topology"
)

// The options of a source that make its Policy.
const (
	SourceOption        = "residency"
	SiteColumnsOption   = "residency.site-columns"
	RegionColumnsOption = "residency.region-columns"
	SinksOption         = "residency.trusted-sinks"
	CodeOption          = "residency.trusted-code"
)

// Reach says how far a value may go. The greater is the stricter.
type Reach uint8

// The reaches.
const (
	Anywhere Reach = iota
	Region
	Site
)

func (r Reach) String() string { return [...]string{"anywhere", "region", "site"}[r] }

// Allows reports whether a value that may be at one site may go to another.
func (r Reach) Allows(from, to *topology.Site) bool {
	return r == Anywhere || from.Name == to.Name || r == Region && from.Region == to.Region
}

// Rule binds a source, or one of its columns.
type Rule struct {
	Reach  Reach
	Table  string
	Column string // Empty for the whole source.
	Site   string // The one whose rule it is, or "" for the pipeline's.
	Pos    diag.Pos
	// Widened says why it binds more than it names, if it does.
	Widened string
	trust   trust
}

// trust has the names that a rule's author vouches for, each in lower case and between commas.
type trust struct{ sinks, code string }

// trusted is false for an operator's default name, as that passes to another when one is added.
func trusted(list, name string) bool {
	return !strings.ContainsAny(name, "#,") && strings.Contains(list, ","+strings.ToLower(name)+",")
}

// Subject names what the rule binds.
func (r *Rule) Subject() string {
	if r.Column == "" {
		return fmt.Sprintf("source %q", r.Table)
	}
	return fmt.Sprintf("column %q of source %q", r.Column, r.Table)
}

// Owner says who has set the rule.
func (r *Rule) Owner() string {
	if r.Site == "" {
		return "the pipeline"
	}
	return "site " + r.Site
}

// Policy is the rules that one list of options sets. They lack their Table and Site.
type Policy []Rule

// Reach returns the strictest.
func (p Policy) Reach() (reach Reach) {
	for _, r := range p {
		reach = max(reach, r.Reach)
	}
	return reach
}

// Options returns those of a list that are about residency, misspelt ones included.
func Options(list option.List) (own option.List) {
	for _, o := range list {
		if strings.HasPrefix(strings.ToLower(o.Key), SourceOption) {
			own = append(own, o)
		}
	}
	return own
}

// Parse reads the options of a table, or those of one site's instance. Its error is a *diag.Error.
func Parse(list option.List) (Policy, error) {
	if list = Options(list); list == nil {
		return nil, nil
	}
	// A rule is checked where no node's variables are known, so it cannot hold one.
	r := option.NewReader(list, list[0].KeyPos, option.Unexpanded)
	vouched := func(key string) (text string) {
		for _, name := range names(r, key) {
			text = cmp.Or(text, ",") + strings.ToLower(name) + ","
		}
		return text
	}
	var policy Policy
	reaches := map[string]Reach{Site.String(): Site, Region.String(): Region}
	if whole := reaches[r.Choice(SourceOption, "", Site.String(), Region.String())]; whole != Anywhere {
		policy = append(policy, Rule{Reach: whole, Pos: r.Pos(SourceOption)})
	}
	for i, key := range []string{SiteColumnsOption, RegionColumnsOption} {
		for _, name := range names(r, key) {
			policy = append(policy, Rule{Reach: Site - Reach(i), Column: name, Pos: r.Pos(key)})
		}
	}
	t := trust{vouched(SinksOption), vouched(CodeOption)}
	for i := range policy {
		policy[i].trust = t
	}
	if policy == nil && t != (trust{}) && r.Err() == nil {
		r.Fail(list[0].Key, "has no rule beside it", "it loosens only the rules that are set with it, so put it where '"+SourceOption+"' or the columns are set")
	}
	return policy, r.Err()
}

// names reads a list, with commas or semicolons between its entries.
func names(r *option.Reader, key string) (all []string) {
	if !r.Has(key) {
		return nil
	}
	for name := range strings.SplitSeq(strings.ReplaceAll(r.String(key, ""), ";", ","), ",") {
		switch name = strings.Trim(name, " \t\r\n`"); {
		case name == "":
			r.Fail(key, "has an empty name", "list names with commas between them, as in 'a, b'")
		case strings.Contains(name, "${"):
			r.Fail(key, "cannot hold a variable", "write the names out; a site may add a rule of its own")
		}
		all = append(all, name)
	}
	return all
}

// fold is equal for any two names that a format may match to one field.
func fold(name string) string {
	return cmp.Or(strings.Map(func(r rune) rune {
		if unicode.IsSpace(r) || slices.Contains([]rune("_-.#"), r) {
			return -1
		}
		return unicode.ToLower(unicode.ToUpper(r))
	}, name), name)
}
