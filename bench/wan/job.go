package main

import (
	"fmt"
	"time"

	"github.com/headwater/headwater"
)

// Sale is a row.
type Sale struct {
	Time  time.Time `headwater:"ts"`
	Item  string
	Cents int64
}

// Takings is one item's window.
type Takings struct {
	WindowStart           time.Time
	Item                  string
	Sales, Cents, Dearest int64
}

const (
	table = `CREATE TABLE sales (ts TIMESTAMP(6), item STRING, cents BIGINT, WATERMARK FOR ts AS ts) WITH (%s);`
	query = `SELECT window_start, item, COUNT(*) AS sales, SUM(cents) AS cents, MAX(cents) AS dearest
		FROM TUMBLE(sales, ts, INTERVAL '%.3f' SECOND(9, 3)) GROUP BY window_start, window_end, item`
)

type till struct{ sales, cents, dearest int64 }

func (t *till) Add(s Sale) { t.Merge(&till{1, s.Cents, s.Cents}) }

func (t *till) Merge(other *till) {
	t.sales, t.cents, t.dearest = t.sales+other.sales, t.cents+other.cents, max(t.dearest, other.dearest)
}

// takings declares the query in one of its forms.
func (e *experiment) takings(p *headwater.Pipeline, form string) (headwater.Stream[Takings], error) {
	switch form {
	case "go":
		sales := headwater.From[Sale](p, "sales", headwater.With{"connector": "generator"}, headwater.EventTime("ts", 0))
		items := headwater.KeyBy(sales, func(s Sale) string { return s.Item })
		return headwater.Aggregate(items, headwater.Tumbling(e.window), func(item string, w headwater.Span, t *till) Takings {
			return Takings{w.Start, item, t.sales, t.cents, t.dearest}
		}), nil
	case "sql":
		p.SQL(fmt.Sprintf(table, `'connector' = 'generator'`))
	case "files":
		if err := e.writeFiles(); err != nil {
			return headwater.Stream[Takings]{}, err
		}
		p.SQL(fmt.Sprintf(table, `'connector' = 'filesystem', 'path' = '${site}.csv', 'format' = 'csv'`))
	default:
		return headwater.Stream[Takings]{}, fmt.Errorf("--form must be sql, files or go, not %q", form)
	}
	return headwater.Query[Takings](p, fmt.Sprintf(query, e.window.Seconds())), nil
}
