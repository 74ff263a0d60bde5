package main

import (
	"context"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/headwater/headwater"
)

// Tuple is a row. Only Body counts as payload.
type Tuple struct {
	Created time.Time
	Body    []byte
}

// job is the paper's graph: a local task for each type of source, and a global task over both.
func (e *experiment) job() *headwater.Pipeline {
	p := headwater.New()
	headwater.RegisterSource(p, "tuples", e.openSource)
	headwater.RegisterSink(p, "stopwatch", e.openSink)
	tuples, stopwatch := headwater.With{"connector": "tuples"}, headwater.With{"connector": "stopwatch"}

	global := p.GlobalTask("global")
	branch := func(kind string) headwater.Stream[Tuple] {
		local := p.LocalTask("local_" + kind)
		kept := thin(headwater.From[Tuple](p, kind, tuples, local), "local_"+kind, local, headwater.ZoneShuffle())
		kept.To("result_"+kind, stopwatch, local)
		return thin(kept, "global_"+kind, global, headwater.Shuffle())
	}
	thin(branch("a").Union(branch("b")), "global_ab", global, headwater.Fields("body")).To("result_ab", stopwatch, global)
	return p
}

func thin(s headwater.Stream[Tuple], operator string, task *headwater.Task, grouping headwater.Grouping) headwater.Stream[Tuple] {
	return s.Filter(keeps(operator), headwater.Name("drop_"+operator), task, grouping)
}

// keeps drops 40% of tuples, by a hash, so that any placement drops the same ones.
func keeps(operator string) func(Tuple) bool {
	seed := xxh3.HashString(operator)
	return func(t Tuple) bool { return xxh3.HashSeed(t.Body, seed)%100 >= 40 }
}

// source is one type at one site.
type source struct{ kind, site string }

// body returns the random bytes of a source's nth tuple.
func (e *experiment) body(s source, n int) []byte {
	body := make([]byte, e.bytes)
	_, _ = rand.NewChaCha8(sha256.Sum256(fmt.Append(nil, s, n))).Read(body) // It cannot fail.
	return body
}

// openSource stamps each tuple with the time at which it is due, so a source that is held up adds to
// the latency.
func (e *experiment) openSource(_ context.Context, t headwater.TableInfo[struct{}]) (headwater.Source[int, Tuple], error) {
	s := source{t.Name, t.Site}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.sources[s] = true
	read := func(ctx context.Context, _ string, from int, emit func(Tuple, int) error) error {
		start := time.Now()
		for n := from; n < e.tuples; n++ {
			tuple := Tuple{start.Add(time.Duration(n-from) * time.Second / time.Duration(e.rate)), e.body(s, n)}
			time.Sleep(time.Until(tuple.Created))
			if err := emit(tuple, n+1); err != nil {
				return err
			}
		}
		return ctx.Err()
	}
	return headwater.Source[int, Tuple]{Live: true, Read: read}, nil
}

func (e *experiment) openSink(_ context.Context, t headwater.TableInfo[struct{}]) (headwater.Sink[Tuple], error) {
	site := t.Site
	if t.Name == "result_ab" {
		site = anyHub
	}
	return headwater.Sink[Tuple]{Write: func(_ context.Context, rows []Tuple) error {
		e.mu.Lock()
		defer e.mu.Unlock()
		now := time.Now()
		for _, row := range rows {
			e.arrivals = append(e.arrivals, arrival{delivery{t.Name, site, xxh3.Hash(row.Body)}, row.Created, now})
		}
		return nil
	}}, nil
}
