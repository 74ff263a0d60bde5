package residency_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/datadriven"
	"github.com/stretchr/testify/require"

	hw "github.com/headwater/headwater"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/flow"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/sql"
)

// In a golden file, `topology` sets the sites and `tables` the first line of each pipeline. `auto`,
// `central` and `fleet` plan the rest. With go=NAME they plan one of programs, whose source has the
// options that the input lists.
func TestGolden(t *testing.T) {
	datadriven.Walk(t, "testdata", func(t *testing.T, path string) {
		given := map[string]string{}
		datadriven.RunTest(t, path, func(t *testing.T, d *datadriven.TestData) string {
			if d.Cmd == "topology" || d.Cmd == "tables" {
				given[d.Cmd] = d.Input
				return ""
			}
			g, err := sql.Compile(&diag.Source{Name: "p.sql", Text: strings.ReplaceAll(given["tables"], "\n", " ") + "\n" + d.Input})
			if name := ""; d.MaybeScanArgs(t, "go", &name) {
				g, err = compileProgram(t, programs[name], d.Input)
			}
			require.NoError(t, err)
			var p *plan.Plan
			if sites := parseSites(t, "", given["topology"]); d.Cmd == "fleet" {
				p, err = plan.Fleet(g, sites, "hub", []string{"visits"})
			} else {
				p, err = plan.New(g, sites, plan.Placement(d.Cmd))
			}
			if err != nil {
				return show(t, err)
			}
			return outline(t, p)
		})
	})
}

func show(t *testing.T, err error) string {
	mistake, ok := errors.AsType[*diag.Error](err)
	require.True(t, ok, "%v", err)
	if mistake.Pos.Source != nil && strings.HasPrefix(mistake.Pos.String(), "p.sql:1:") { // That line is long.
		return fmt.Sprintf("%v\nhint: %s\n", mistake, mistake.Hint)
	}
	return mistake.Error() + "\n" + mistake.Detail()
}

// outline shows where tasks run, what travels and what is bound.
func outline(t *testing.T, p *plan.Plan) (text string) {
	for _, task := range p.Tasks {
		if task.Refusal != nil {
			text += "refused at " + task.Site.Name + ": " + show(t, task.Refusal)
		}
	}
	e := p.Explain()
	for _, task := range e.Tasks {
		if task.Scope != graph.Local {
			text += strings.TrimSuffix(fmt.Sprintf("%s task at %s: %s", task.Scope, task.Sites, task.Why), ": ") + "\n"
		}
	}
	for _, c := range e.WAN {
		text += fmt.Sprintf("%s from %s to %s: %s\n", c.Carries, c.From, c.To, strings.Join(c.Columns, ", "))
	}
	for _, warning := range p.Warnings {
		if strings.Contains(warning.Msg, "is bound") {
			text += "warning: " + show(t, warning)
		}
	}
	for _, rule := range e.Residency {
		text += rule.String() + "\n"
	}
	return text
}

type visit struct {
	TS            time.Time
	Patient, Ward string
	Pulse         float64
}

type total struct{ Sum float64 }

func (a *total) Add(v visit)        { a.Sum += v.Pulse }
func (a *total) Merge(other *total) { a.Sum += other.Sum }

type result struct {
	Key string
	Sum float64
}

func sum(s hw.Stream[visit], options ...hw.Option) hw.Stream[result] {
	keyed := hw.KeyBy(s, func(v visit) string { return v.Ward }, hw.Name("by-ward"))
	return hw.Aggregate(keyed, hw.Tumbling(time.Minute), func(k string, _ hw.Span, a *total) result { return result{k, a.Sum} }, append(options, hw.Name("sum"))...)
}

func brief(v visit) result { return result{v.Ward, v.Pulse} }

var programs = map[string]func(*hw.Pipeline, hw.Stream[visit]){
	"aggregate": func(_ *hw.Pipeline, s hw.Stream[visit]) { sum(s).Print() },
	"local":     func(p *hw.Pipeline, s hw.Stream[visit]) { sum(s, p.LocalTask("edge")).Print() },
	"map":       func(_ *hw.Pipeline, s hw.Stream[visit]) { hw.Map(s, brief, hw.Name("brief")).Print() },
	"unnamed":   func(_ *hw.Pipeline, s hw.Stream[visit]) { hw.Map(s, brief).Print() },
	"filter": func(p *hw.Pipeline, s hw.Stream[visit]) {
		s.Filter(func(v visit) bool { return v.Patient != "" }).View("named")
		p.SQL("SELECT ward FROM named")
	},
	"process": func(_ *hw.Pipeline, s hw.Stream[visit]) {
		keyed := hw.KeyBy(s, func(v visit) string { return v.Ward }, hw.Name("by-ward"))
		hw.Process(keyed, func(c hw.Context[string, int, result], v visit) error { c.Emit(brief(v)); return nil }, nil, hw.Name("watch")).Print()
	},
	"function": func(p *hw.Pipeline, s hw.Stream[visit]) {
		p.RegisterFunction("alias", strings.ToUpper)
		s.View("seen")
		p.SQL("SELECT alias(patient) AS who FROM seen")
	},
	"hidden-sum": func(p *hw.Pipeline, s hw.Stream[visit]) {
		hw.RegisterAggregate[string, last](p, "sum", func(a *last) string { return a.Text })
		s.View("seen")
		p.SQL("SELECT SUM(patient) FROM seen")
	},
}

type last struct{ Text string }

func (a *last) Add(text string)   { a.Text = max(a.Text, text) }
func (a *last) Merge(other *last) { a.Add(other.Text) }

// compileProgram compiles what a manager would be sent, with each step on the line of its number.
func compileProgram(t *testing.T, declare func(*hw.Pipeline, hw.Stream[visit]), options string) (*graph.Graph, error) {
	with := hw.With{}
	for line := range strings.Lines(options) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), " = ")
		with[key] = value
	}
	p := hw.New()
	declare(p, hw.From[visit](p, "visits", hw.File("visits.jsonl"), hw.EventTime("ts", 0), with))
	require.NoError(t, flow.Of(p).Mistake)
	program, err := flow.Decode(flow.Of(p).Encode())
	require.NoError(t, err)
	for i := range program.Steps {
		program.Steps[i].At = flow.At{File: "p.go", Line: i + 1}
	}
	return program.Compile("")
}
