package residency

import (
	"fmt"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/option"
	"github.com/headwater/headwater/internal/topology"
)

// Instance is a source as one site has it.
type Instance struct {
	Name  string
	Table *graph.Table // Nil if the pipeline declares none of that name.
	Own   option.List  // The site's options.
}

func (in Instance) declared() option.List {
	if in.Table == nil {
		return nil
	}
	return in.Table.Options
}

func (in Instance) options() option.List { return slices.Concat(in.declared(), in.Own) }

// Source has the labels of a table at one site.
type Source struct {
	Rules   []*Rule
	Columns []Label // For each of the table's stored columns.
	place   Label   // For the names of its splits, and its rows' places in them.
}

// Bind returns the labels of a table at a site. The pipeline's rules and the site's add up, and so do
// those of the others that read the same data there. Its error is a *diag.Error.
func Bind(in Instance, site *topology.Site, others []Instance) (Source, error) {
	s := Source{Columns: make([]Label, len(in.Table.Columns))}
	add := func(from Instance, alias bool) error {
		for i, set := range []option.List{from.declared(), from.Own} {
			policy, err := Parse(set)
			if err != nil {
				return err
			}
			for _, rule := range policy {
				rule.Table = in.Name
				if i == 1 {
					rule.Site = site.Name
				}
				switch {
				case alias:
					s.inherit(rule, in, from)
				case i == 1 && rule.Column != "" && !byName(in.options(), in.Own):
					rule.Widened = fmt.Sprintf("it names column %q, and in this format the pipeline decides which field that is", rule.Column)
					rule.Column = ""
					fallthrough
				default:
					if !s.bind(rule, in, i == 1) {
						return noColumn(rule, in.Table)
					}
				}
			}
		}
		return nil
	}
	err := add(in, false)
	for _, other := range others {
		if err == nil && other.Name != in.Name && Options(other.options()) != nil && sameData(in.options(), other.options(), site) {
			err = add(other, true)
		}
	}
	return s, err
}

// inherit binds what the rule of another table does, which has the same data.
func (s *Source) inherit(rule Rule, in, from Instance) {
	rule.Widened = fmt.Sprintf("it reads the same data as source %q", from.Name)
	ours, theirs := in.options(), from.options()
	if !byName(ours, theirs) || !byName(theirs, theirs) || formatOf(ours) != formatOf(theirs) {
		rule.Column = ""
	}
	named := rule.Column
	if from.Table != nil { // That table may have its own name for a message's topic or key.
		for _, m := range from.Table.Metadata {
			if fold(from.Table.Columns[m.Column].Name) == fold(rule.Column) {
				rule.Column = m.Key
			}
		}
	}
	// A header must name each declared column. So a table that declares this one cannot take a whole line for one field.
	if rule.Site != "" && rule.Column != "" && !slices.ContainsFunc(in.Table.Columns, func(f batch.Field) bool { return fold(f.Name) == fold(named) }) {
		rule.Column, rule.Widened = "", fmt.Sprintf("%s, and does not declare its column %q", rule.Widened, named)
	}
	s.bind(rule, in, true)
}

// bind applies a rule, and reports whether it names something that the table has. A foreign rule was
// written without a sight of the table.
func (s *Source) bind(rule Rule, in Instance, foreign bool) (found bool) {
	table, name, label := in.Table, fold(rule.Column), Label{{Rule: &rule}}
	s.Rules = append(s.Rules, &rule)
	bind := func(column int, label Label) { s.Columns[column] = Join(s.Columns[column], label) }
	beside := func(column int, why string) {
		wider := rule
		wider.Column, wider.Widened = table.Columns[column].Name, fmt.Sprintf("%s column %q", why, rule.Column)
		bind(column, Label{{Rule: &wider}})
	}
	keys := []string{name}
	for i, field := range table.Columns {
		m := slices.IndexFunc(table.Metadata, func(m graph.Metadatum) bool { return m.Column == i })
		switch own := fold(field.Name); {
		case rule.Column == "" || own == name:
			bind(i, label)
			if found = true; m >= 0 {
				keys = append(keys, fold(table.Metadata[m].Key))
			}
			if rule.Column == "" || slices.Contains(table.Partitions, i) {
				s.place = Join(s.place, label)
			}
		case formatOf(in.options()) == "influx" && (own == "tags" || own == "fields"):
			beside(i, "it may hold")
		}
	}
	for _, m := range table.Metadata {
		kind := table.Columns[m.Column].Type.Kind
		if slices.Contains(keys, fold(m.Key)) {
			found = true
			bind(m.Column, label)
		} else if m.Key == "key" || foreign && (kind == batch.String || kind.IsNested()) {
			beside(m.Column, "a message's key, topic and headers may repeat")
		}
	}
	if len(table.Metadata) > 0 && slices.ContainsFunc(keys, func(key string) bool {
		return slices.Contains([]string{"topic", "partition", "offset", "sequence"}, key)
	}) {
		s.place = Join(s.place, label)
	}
	return found
}

func noColumn(rule Rule, table *graph.Table) error {
	names := table.Columns.Names()
	mistake := diag.Errorf(rule.Pos, "the residency rule of %s names %q, which is no stored column of table %q", rule.Owner(), rule.Column, table.Name)
	outer, _, _ := strings.Cut(strings.ReplaceAll(rule.Column, "[", "."), ".")
	if i := slices.IndexFunc(names, func(name string) bool { return fold(name) == fold(outer) }); i >= 0 {
		return mistake.WithHint("a nested column is bound whole, so name %s", names[i])
	}
	hint := diag.Suggest(rule.Column, "stored columns", names)
	switch _, near := diag.Nearest(rule.Column, names); {
	case near:
	case rule.Site != "":
		hint = "declare it in the table, even if no query reads it; " + hint
	default:
		hint = "for a computed column, name those that it is computed from; " + hint
	}
	return mistake.WithHint("%s", hint)
}

// Scan returns the labels of what a scan gives, with some spare columns of its table after its own.
func (s Source) Scan(op *graph.Scan, spare ...int) Stream {
	table := Stream{Columns: s.Columns}
	out := Stream{Columns: table.pick(op.Read...)}
	for _, rule := range s.Rules {
		out.Record = Join(out.Record, Label{{Rule: rule}})
	}
	out.Columns = slices.Concat(out.Columns, out.compute(op.Computed...), table.pick(spare...))
	out.Time = out.any(op.Time)
	out.Origin = Join(s.place, out.Time)
	return out
}
