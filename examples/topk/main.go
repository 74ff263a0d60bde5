// Topk finds the slowest requests of all sites, in sliding windows. Its accumulator keeps the k
// slowest that it has seen, so a site sends k requests a minute however many it serves, and the
// answer is still exact.
package main

import (
	"cmp"
	"slices"
	"time"

	"github.com/headwater/headwater"
)

const k = 3

// Request is a row of the source.
type Request struct {
	Time   time.Time `json:"time"`
	Path   string    `json:"path"`
	Millis int       `json:"millis"`
}

// Ranking is a row of the result.
type Ranking struct {
	Start, End time.Time
	Slowest    []Request
}

// top holds at most k requests, the slowest first.
type top struct{ requests []Request }

// slower settles every tie, so that the answer does not depend on which site is merged first.
func slower(a, b Request) int {
	return cmp.Or(cmp.Compare(b.Millis, a.Millis), a.Time.Compare(b.Time), cmp.Compare(a.Path, b.Path))
}

func (t *top) Add(r Request) {
	if rank, _ := slices.BinarySearchFunc(t.requests, r, slower); rank < k {
		t.requests = slices.Insert(t.requests[:min(len(t.requests), k-1)], rank, r)
	}
}

func (t *top) Merge(other *top) {
	for _, r := range other.requests {
		t.Add(r)
	}
}

func pipeline() *headwater.Pipeline {
	p := headwater.New()
	requests := headwater.From[Request](p, "requests", headwater.File("data/*.jsonl"), headwater.EventTime("time", 10*time.Second))
	all := headwater.KeyBy(requests, func(Request) struct{} { return struct{}{} })
	headwater.Aggregate(all, headwater.Sliding(2*time.Minute, time.Minute), func(_ struct{}, window headwater.Span, t *top) Ranking {
		return Ranking{window.Start, window.End, t.requests}
	}).Print()
	return p
}

func main() { headwater.Main(pipeline()) }
