package oracle

import (
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const (
	// csvNull is the null literal of every CSV table. No generated string equals it.
	csvNull = "NULL"
	// future is a time in the year 2286, which is ahead of any site's clock.
	future = instant(1e13)
)

// table is a source, whose event time is the column ts.
type table struct {
	name     string
	format   string // "json" or "csv".
	stored   []expr
	computed []item
	delay    int64
}

// file is one split of a table.
type file struct {
	table   *table
	name    string
	site    string   // "" if no site names the table.
	header  []string // The order of its fields.
	records []record
}

// record is one entry of a file.
type record struct {
	// fields are as they are written, so those of a bad record may not suit their columns.
	fields map[string]value
	bad    bool // Whether it cannot be decoded.
	torn   bool // Whether that is because it is cut short.
}

func (t *table) inputs() []relation { return nil }

func (t *table) sql() string { return t.name }

func (t *table) declaration() string {
	columns := join(t.stored, ", ", func(c expr) string { return c.sql + " " + c.kind.sql() })
	for _, c := range t.computed {
		columns += ",\n  " + c.name + " AS " + c.sql
	}
	watermark := "ts"
	if t.delay > 0 {
		watermark += " - " + interval(t.delay)
	}
	return fmt.Sprintf("CREATE TABLE %s (\n  %s,\n  WATERMARK FOR ts AS %s\n) WITH (%s)",
		t.name, columns, watermark, fileOptions("in/"+t.name+"-*", t.format))
}

func fileOptions(path, format string) string {
	options := fmt.Sprintf("'connector' = 'filesystem', 'path' = '%s', 'format' = '%s'", path, format)
	if format == "csv" {
		options += ", 'csv.null-literal' = '" + csvNull + "', 'csv.escape-formulas' = 'false'"
	}
	return options
}

func (t *table) rows(w *world, in scope) (rows []row) {
	for _, f := range w.files {
		if f.table != t || !slices.Contains(in.sites, f.site) {
			continue
		}
		watermark, ids := never, f.ids()
		for i, rec := range f.records {
			r := row{values: maps.Clone(rec.fields), site: f.site, id: ids[i], watermark: watermark}
			w.read[r.id] = true
			if rec.bad || !t.complete(r) {
				w.reject(r)
				continue
			}
			watermark = max(watermark, r.values["ts"].(instant)-instant(t.delay))
			r.site = in.site(f.site)
			rows = append(rows, r)
		}
	}
	return rows
}

// complete adds the computed columns to r, and reports whether it has a valid time.
func (t *table) complete(r row) bool {
	for _, c := range t.computed {
		r.values[c.name] = c.eval(r)
	}
	ts, ok := r.values["ts"].(instant)
	return ok && ts < future
}

// ids returns the "file:line" of each record.
func (f file) ids() (ids []string) {
	line := 1 + strings.Count(f.headerLine(), "\n")
	for _, rec := range f.records {
		ids = append(ids, fmt.Sprintf("%s:%d", f.name, line))
		line += strings.Count(f.line(rec), "\n")
	}
	return ids
}

func (f file) text() string { return f.headerLine() + join(f.records, "", f.line) }

func (f file) headerLine() string {
	if f.table.format == "csv" {
		return csvLine(f.header)
	}
	return ""
}

func (f file) line(r record) string {
	var fields []string
	for i, name := range f.header {
		v := r.fields[name]
		if t, ok := v.(instant); ok {
			v = t.format(sqlTime)
		}
		switch {
		case f.table.format == "csv" && v == nil:
			fields = append(fields, csvNull)
		case f.table.format == "csv":
			fields = append(fields, fmt.Sprint(v))
		case v != nil || i%2 == 0: // JSON has two ways to say NULL.
			encoded, _ := json.Marshal(v) // Finite numbers, strings and truth values always encode.
			fields = append(fields, fmt.Sprintf("%q:%s", name, encoded))
		}
	}
	switch {
	case f.table.format == "csv" && r.torn:
		return csvLine(fields[:3])
	case f.table.format == "csv":
		return csvLine(fields)
	case r.torn:
		return "{" + strings.Join(fields, ",") + "\n"
	default:
		return "{" + strings.Join(fields, ",") + "}\n"
	}
}

func csvLine(fields []string) string {
	var line strings.Builder
	_ = csv.NewWriter(&line).WriteAll([][]string{fields}) // A Builder takes every write.
	return line.String()
}
