package oracle

import (
	"bytes"
	"compress/gzip"
	"encoding/csv"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math"
	"slices"
	"strings"
)

// tolerance is how far two sums of doubles may differ: relatively, or absolutely if they are below 1.
const tolerance = 1e-9

// sink is a table of results.
type sink struct {
	name    string
	columns []expr
	local   bool
	format  string // "json" or "csv".
	suffix  string // "" for a folder of rolling files.
}

// output is what a sink writes at one site, which is "" for a global sink.
type output struct {
	sink *sink
	site string
}

func (o output) path() string {
	return "out/" + strings.TrimSuffix(o.sink.name+"-"+o.site, "-") + o.sink.suffix
}

func (s *sink) declaration() string {
	o, options := output{sink: s}, ""
	if s.local {
		o.site, options = "${site}", ", 'scope' = 'local'"
	}
	if s.suffix == "" {
		options += ", 'sink.rolling-policy.file-size' = '2 kb'"
	}
	columns := join(s.columns, ", ", func(c expr) string { return c.sql + " " + c.kind.sql() })
	return fmt.Sprintf("CREATE TABLE %s (%s)\nWITH (%s)", s.name, columns, fileOptions(o.path(), s.format)+options)
}

// CheckSinks returns an error unless the sinks in a case's folder hold the right rows, in any order.
func (a *Answer) CheckSinks(folder fs.FS) error {
	var errs []error
	for _, o := range slices.SortedFunc(maps.Keys(a.outputs), func(x, y output) int { return strings.Compare(x.path(), y.path()) }) {
		got, err := o.read(folder)
		if err == nil {
			err = o.sink.compare(a.outputs[o], got)
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", o.path(), err))
		}
	}
	return errors.Join(errs...)
}

// read returns no rows for an output that does not exist, as at a site with no sources.
func (o output) read(folder fs.FS) (rows []row, err error) {
	pattern := o.path()
	if o.sink.suffix == "" {
		pattern += "/[^._]*"
	}
	paths, err := fs.Glob(folder, pattern)
	if err != nil {
		return nil, err
	}
	for _, path := range paths {
		records, err := o.sink.readFile(folder, path)
		if err != nil {
			return nil, err
		}
		for _, fields := range records {
			r, err := o.sink.parse(fields)
			if err != nil {
				return nil, err
			}
			rows = append(rows, r)
		}
	}
	return rows, nil
}

func (s *sink) readFile(folder fs.FS, path string) ([]map[string]any, error) {
	data, err := fs.ReadFile(folder, path)
	if err != nil {
		return nil, err
	}
	var content io.Reader = bytes.NewReader(data)
	if strings.HasSuffix(path, ".gz") {
		if content, err = gzip.NewReader(content); err != nil {
			return nil, err
		}
	}
	if s.format == "csv" {
		return readCSV(content)
	}
	var records []map[string]any
	decoder := json.NewDecoder(content)
	decoder.UseNumber()
	for {
		var fields map[string]any
		if err := decoder.Decode(&fields); errors.Is(err, io.EOF) {
			return records, nil
		} else if err != nil {
			return nil, err
		}
		records = append(records, fields)
	}
}

func readCSV(content io.Reader) (records []map[string]any, err error) {
	lines, err := csv.NewReader(content).ReadAll()
	if err != nil || len(lines) == 0 {
		return nil, errors.Join(errors.New("not CSV with a header"), err)
	}
	for _, line := range lines[1:] {
		fields := map[string]any{}
		for i, name := range lines[0] {
			if fields[name] = line[i]; line[i] == csvNull {
				fields[name] = nil
			}
		}
		records = append(records, fields)
	}
	return records, nil
}

func (s *sink) parse(fields map[string]any) (r row, err error) {
	r.values = map[string]value{}
	for _, c := range s.columns {
		field, found := fields[c.sql]
		if !found || len(fields) != len(s.columns) {
			return r, fmt.Errorf("%v has the wrong columns", fields)
		}
		if r.values[c.sql] = nil; field != nil {
			if r.values[c.sql], err = c.kind.parse(fmt.Sprint(field)); err != nil {
				return r, err
			}
		}
	}
	return r, nil
}

// compare pairs each wanted row with one that was written, and complains of the rest.
func (s *sink) compare(want, got []row) error {
	unpaired := map[string][]row{}
	for _, r := range got {
		key := s.show(r, false)
		unpaired[key] = append(unpaired[key], r)
	}
	var differences []string
	for _, r := range want {
		key := s.show(r, false)
		if i := slices.IndexFunc(unpaired[key], func(other row) bool { return s.near(r, other) }); i >= 0 {
			unpaired[key] = slices.Delete(unpaired[key], i, i+1)
		} else {
			differences = append(differences, s.show(r, true)+" is missing")
		}
	}
	for _, rows := range unpaired {
		for _, r := range rows {
			differences = append(differences, s.show(r, true)+" is extra")
		}
	}
	if len(differences) == 0 {
		return nil
	}
	slices.Sort(differences)
	const shown = 12
	return fmt.Errorf("%d rows are wanted and %d were written, with %d differences:\n  %s",
		len(want), len(got), len(differences), strings.Join(differences[:min(len(differences), shown)], "\n  "))
}

// show writes a row, with or without the values of its rough columns.
func (s *sink) show(r row, whole bool) string {
	return join(s.columns, ", ", func(c expr) string {
		if v := r.values[c.sql]; whole || c.kind != rough || v == nil {
			return show(v)
		}
		return "~"
	})
}

// near reports whether two rows that are otherwise equal agree in their rough columns.
func (s *sink) near(want, got row) bool {
	return !slices.ContainsFunc(s.columns, func(c expr) bool {
		x, ok := want.values[c.sql].(float64)
		return ok && !(math.Abs(x-got.values[c.sql].(float64)) <= tolerance*max(math.Abs(x), 1))
	})
}
