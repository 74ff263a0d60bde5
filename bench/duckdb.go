package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

type duckDB struct {
	settings *settings
	binary   string
	version  string
}

func newDuckDB(ctx context.Context, s *settings) (*duckDB, error) {
	binary := filepath.Join(s.peers, "duckdb", "bin", "duckdb")
	out, err := exec.CommandContext(ctx, binary, "-version").Output()
	if err != nil {
		return nil, errNoPeer("DuckDB", s)
	}
	version, _, _ := strings.Cut(strings.TrimPrefix(string(out), "v"), " ")
	return &duckDB{settings: s, binary: binary, version: version}, nil
}

func (d *duckDB) name() string { return "DuckDB " + d.version }

func (d *duckDB) run(ctx context.Context, w workload, answerDir string) (sample, error) {
	input, err := w.input(d.settings.work)
	if err != nil {
		return sample{}, err
	}
	// Declared types spare it the sampling of the files.
	layout := "format = 'newline_delimited'"
	if w.format == "csv" {
		layout = "header = true"
	}
	query := fmt.Sprintf(`SELECT date_trunc('minute', ts) AS window_start, device, count(*) AS events, avg(temp) AS avg_temp, max("load") AS max_load
FROM read_%s(%s, %s, auto_detect = false, columns = {
  'ts': 'TIMESTAMP', 'device': 'VARCHAR', 'kind': 'VARCHAR', 'temp': 'DOUBLE', 'load': 'INTEGER', 'note': 'VARCHAR'})
WHERE "load" > 10 GROUP BY ALL`, w.format, quotePath(filepath.Join(input, "*")), layout)

	// One row that depends on every aggregate discards the result, yet lets none be optimised away.
	statement := "SELECT count(*), sum(events), sum(avg_temp), sum(max_load) FROM (" + query + ")"
	if answerDir != "" {
		statement = "COPY (" + query + ") TO " + quotePath(filepath.Join(answerDir, "results.csv"))
	}
	script := fmt.Sprintf("SET threads = %d; SET preserve_insertion_order = false; %s;", d.settings.cores, statement)
	cmd := exec.CommandContext(ctx, d.binary, "-init", os.DevNull, "-bail", "-csv", "-c", script)
	cmd.Dir = d.settings.work
	s, _, err := measure(cmd)
	return s, err
}
