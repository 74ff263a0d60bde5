package oracle

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
)

// relation is an operator and all that it reads.
type relation interface {
	// sql returns a query, or for a table, view, subquery or window function what follows FROM.
	sql() string
	inputs() []relation
	// rows evaluates it from the files up, and remembers nothing.
	rows(*world, scope) []row
}

func reads(r, wanted relation) bool {
	return r == wanted || slices.ContainsFunc(r.inputs(), func(in relation) bool { return reads(in, wanted) })
}

// row is a row and what is known of its past.
type row struct {
	values map[string]value
	site   string // What SITE() gives.
	// id is the "file:line" of the record that it comes from, unless it comes from an aggregate.
	id     string
	result bool
	// watermark is that of its split when it was read. It is late if that had reached paneEnd.
	watermark, paneEnd instant
	fate
}

// never is a watermark that makes nothing late.
const never = instant(math.MinInt64)

// scope is the sites whose rows a query takes together.
type scope struct {
	sites []string
	owner string // The site that a local view or sink is evaluated for, or "" in a global query.
}

// site returns what SITE() gives for a row that was made at a site.
func (s scope) site(madeAt string) string {
	if s.owner != "" {
		return s.owner
	}
	return madeAt
}

type set map[string]bool

// world is the input of one evaluation, and what has become of it.
type world struct {
	hub   string
	files []file

	read, late, rejected, rejectedResults, open set
	resultFailures, hubCopies                   int
}

// item is an entry of a select list.
type item struct {
	expr
	name string
}

func (i item) text() string {
	if i.sql == i.name {
		return i.sql
	}
	return i.sql + " AS " + i.name
}

func clause(keyword string, exprs []expr) string {
	if len(exprs) == 0 {
		return ""
	}
	return "\n" + keyword + " " + join(exprs, ", ", expr.text)
}

func indented(query relation) string {
	return "(\n  " + strings.ReplaceAll(query.sql(), "\n", "\n  ") + ")"
}

// selection is SELECT without GROUP BY.
type selection struct {
	from  relation
	where []expr // One or none.
	items []item
}

func (s *selection) inputs() []relation { return []relation{s.from} }

func (s *selection) sql() string {
	return "SELECT " + join(s.items, ", ", item.text) + "\nFROM " + s.from.sql() + clause("WHERE", s.where)
}

func (s *selection) rows(w *world, in scope) []row {
	return project(filter(s.from.rows(w, in), s.where), s.items)
}

// union is UNION ALL of queries whose columns have the same names.
type union struct{ branches []relation }

func (u *union) inputs() []relation { return u.branches }

func (u *union) sql() string { return join(u.branches, " UNION ALL ", indented) }

func (u *union) rows(w *world, in scope) (rows []row) {
	for _, branch := range u.branches {
		rows = append(rows, branch.rows(w, in)...)
	}
	return rows
}

// subquery is a query in a FROM clause.
type subquery struct{ relation }

func (s *subquery) sql() string { return indented(s.relation) }

// with is a query that has a view of its own.
type with struct {
	relation
	view *view
}

func (q *with) sql() string {
	return "WITH " + q.view.name + " AS " + indented(q.view.query) + "\n" + q.relation.sql()
}

// view is a query with a name.
type view struct {
	name  string
	query relation
	local bool
}

func (v *view) inputs() []relation { return []relation{v.query} }

func (v *view) sql() string { return v.name }

func (v *view) declaration() string {
	if v.local {
		return "CREATE LOCAL VIEW " + v.name + " AS\n" + v.query.sql()
	}
	return "CREATE VIEW " + v.name + " AS\n" + v.query.sql()
}

// rows evaluates a local view at each site that has all of its sources, and once more, at the hub,
// for all the sites that have only some.
func (v *view) rows(w *world, in scope) (rows []row) {
	if !v.local {
		return v.query.rows(w, in)
	}
	needed, present := set{}, map[string]set{}
	for _, site := range in.sites {
		present[site] = set{}
	}
	for _, f := range w.files {
		if reads(v, f.table) {
			needed[f.table.name] = true
			if here := present[f.site]; here != nil {
				here[f.table.name] = true
			}
		}
	}
	var leftover []string
	for _, site := range in.sites {
		if len(present[site]) == len(needed) {
			rows = append(rows, v.query.rows(w, scope{[]string{site}, site})...)
		} else if len(present[site]) > 0 {
			leftover = append(leftover, site)
		}
	}
	if len(leftover) > 0 {
		w.hubCopies++
		rows = append(rows, v.query.rows(w, scope{leftover, w.hub})...)
	}
	for i := range rows {
		rows[i].site = in.site(rows[i].site)
		rows[i].failedLocally = rows[i].failedTest || slices.ContainsFunc(slices.Collect(maps.Values(rows[i].values)), failed)
	}
	return rows
}

// windows are in milliseconds. They tumble if size and slide are equal.
type windows struct{ size, slide, offset int64 }

// floor returns the last time up to t that is a whole number of steps from the offset.
func (w windows) floor(t instant, step int64) instant {
	return t - instant(((int64(t)-w.offset)%step+step)%step)
}

// pane returns the greatest length that divides both size and slide.
func (w windows) pane() int64 {
	pane := w.slide
	for w.size%pane != 0 || w.slide%pane != 0 {
		pane--
	}
	return pane
}

// windowFunction is TUMBLE or HOP over the column ts.
type windowFunction struct {
	windows
	from  relation
	short bool // Whether it is written without TABLE and DESCRIPTOR.
}

func (f *windowFunction) inputs() []relation { return []relation{f.from} }

func (f *windowFunction) sql() string {
	name, spans := "TUMBLE", []int64{f.size}
	if f.slide != f.size {
		name, spans = "HOP", []int64{f.slide, f.size}
	}
	if f.offset != 0 {
		spans = append(spans, f.offset)
	}
	format := "TABLE(%s(TABLE %s, DESCRIPTOR(ts), %s))"
	if _, nested := f.from.(*subquery); nested {
		format = "TABLE(%s(%s, DESCRIPTOR(ts), %s))"
	} else if f.short {
		format = "%s(%s, ts, %s)"
	}
	return fmt.Sprintf(format, name, f.from.sql(), join(spans, ", ", interval))
}

func (f *windowFunction) rows(w *world, in scope) (rows []row) {
	size, pane := instant(f.size), f.pane()
	for _, r := range f.from.rows(w, in) {
		t := r.values["ts"].(instant)
		r.paneEnd = f.floor(t, pane) + instant(pane)
		for start := f.floor(t, f.slide); start+size > t; start -= instant(f.slide) {
			r.values = maps.Clone(r.values)
			r.values["window_start"], r.values["window_end"], r.values["window_time"] = start, start+size, start+size-1
			rows = append(rows, r)
		}
	}
	return rows
}
