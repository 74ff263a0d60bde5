package main

import (
	"context"
	"fmt"
	"path/filepath"
	"strings"
)

// engine is a program that can run the reference query.
type engine interface {
	// name includes the version.
	name() string
	// run measures the query over a workload. It writes the result as CSV files in the folder
	// answerDir, which exists, or discards it if that is "".
	run(ctx context.Context, w workload, answerDir string) (sample, error)
}

func newEngine(ctx context.Context, s *settings, name string) (engine, error) {
	switch name {
	case "headwater":
		return newHeadwater(ctx, s)
	case "duckdb":
		return newDuckDB(ctx, s)
	case "flink":
		return newFlink(ctx, s)
	default:
		return nil, fmt.Errorf("there is no engine %q; choose among headwater, duckdb and flink", name)
	}
}

func errNoPeer(name string, s *settings) error {
	return fmt.Errorf("%s is not in %s; run bench/install-peers, give --peers, or leave it out of --engines", name, s.peers)
}

// quotePath returns a path as a SQL string.
func quotePath(path string) string {
	return "'" + strings.ReplaceAll(filepath.ToSlash(path), "'", "''") + "'"
}

// streamingSQL returns the reference query. Headwater and Flink run the very same statements.
func streamingSQL(w workload, inputDir, answerDir string) []string {
	sink := "'connector' = 'blackhole'"
	if answerDir != "" {
		sink = "'connector' = 'filesystem', 'format' = 'csv', 'path' = " + quotePath(answerDir)
	}
	return []string{
		"CREATE TABLE events (\n" +
			"  ts TIMESTAMP(3), device STRING, kind STRING, temp DOUBLE, `load` INT, note STRING,\n" +
			"  WATERMARK FOR ts AS ts - INTERVAL '1' SECOND\n" +
			") WITH ('connector' = 'filesystem', 'format' = '" + w.format + "', 'path' = " + quotePath(inputDir) + ")",
		"CREATE TABLE results (\n" +
			"  window_start TIMESTAMP(3), device STRING, events BIGINT, avg_temp DOUBLE, max_load INT\n" +
			") WITH (" + sink + ")",
		"INSERT INTO results\n" +
			"SELECT window_start, device, COUNT(*), AVG(temp), MAX(`load`)\n" +
			"FROM TABLE(TUMBLE(TABLE events, DESCRIPTOR(ts), INTERVAL '1' MINUTE))\n" +
			"WHERE `load` > 10 GROUP BY window_start, window_end, device",
	}
}

// verify runs an engine once more, untimed, and compares its answer with want.
func verify(ctx context.Context, s *settings, e engine, w workload, want answer) error {
	dir, err := s.freshFolder("answer")
	if err != nil {
		return err
	}
	if _, err := e.run(ctx, w, dir); err != nil {
		return err
	}
	if err := checkFolder(dir, want); err != nil {
		return fmt.Errorf("%s gives a wrong answer on %s: %w", e.name(), w.name, err)
	}
	progress("%s, %s: all %d rows agree", w.name, e.name(), len(want))
	return nil
}
