// Job is the Go program that the tests submit. It reads the same rows as their SQL does.
package main

import (
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/headwater/headwater"
)

type reading struct {
	TS     time.Time `json:"ts"`
	ID     int64
	Device string
	Temp   int32
}

func main() {
	p := headwater.New()
	p.Set("wan.strategy", "coordinated") // Among the sites of a region, if a test has any.
	in := headwater.From[reading](p, "readings", headwater.With{
		"connector": "datagen", "rows-per-second": rate, "number-of-rows": rows, "splits": "3",
		"fields.ts.start": "2025-01-01 00:00:00", "fields.ts.step": "5 ms", "fields.ts.max-past": "400 ms",
		"fields.id.kind": "sequence", "fields.id.start": "0", "fields.id.end": "1000000000",
		"fields.device.cardinality": "12", "fields.temp.min": "0", "fields.temp.max": "40",
	}, headwater.EventTime("ts", 500*time.Millisecond))
	in = in.Filter(misbehave, headwater.Name("misbehave"))

	all := headwater.KeyBy(in, func(reading) bool { return true })
	headwater.Aggregate(all, headwater.Tumbling(window*time.Second), func(_ bool, w headwater.Span, t *tally) total {
		return total{w.Start, t.n, t.ids, t.devices, edition}
	}).Print()

	device := func(r reading) string { return r.Device }
	edge := p.LocalTask("edge", headwater.Parallelism(2))
	headwater.Process(headwater.KeyBy(in, device), extend, finish, edge, headwater.Name("bursts")).
		To("here", headwater.File("out/bursts-${site}.jsonl"), edge)
	hot := in.Filter(func(r reading) bool { return r.Temp >= 39 })
	headwater.Process(headwater.KeyBy(hot, device), extend, finish, headwater.Name("hot bursts")).
		To("hot", headwater.File("out/hot.jsonl"))
	visits(p, in).To("visits", headwater.File("out/visits.jsonl"))
	headwater.Main(p)
}

// visits takes each reading once through a lookup, a join and a session.
func visits(p *headwater.Pipeline, in headwater.Stream[reading]) headwater.Stream[total] {
	temps := headwater.Reference[struct{ Temp int32 }](p, "temps", headwater.Key("temp"), headwater.With{
		"connector": "datagen", "rows-per-second": "unlimited", "fields.temp.kind": "sequence", "fields.temp.start": "0", "fields.temp.end": "40",
	})
	known := headwater.Lookup(headwater.KeyBy(in, func(r reading) int32 { return r.Temp }), temps, func(r reading, _ struct{ Temp int32 }) reading { return r })
	id := func(r reading) int64 { return r.ID }
	odd := in.Filter(func(r reading) bool { return r.ID%2 == 1 })
	joined := headwater.LeftJoin(headwater.KeyBy(known, id), headwater.KeyBy(odd, id), headwater.Between(0, time.Second), func(r reading, _ *reading) reading { return r })
	devices := headwater.KeyBy(joined, func(r reading) string { return r.Device })
	return headwater.Aggregate(devices, headwater.Session(200*time.Millisecond), func(_ string, w headwater.Span, t *tally) total {
		return total{WindowStart: w.Start, N: t.n, IDs: t.ids}
	})
}

// badID, if the node has the variable, is that of a reading on which misbehave panics.
var badID = os.Getenv("JOB_BAD_ID")

// misbehave passes each reading, unless a test asks for worse. While the work folder has a file
// "crash", it ends the process.
func misbehave(r reading) bool {
	if badID != "" && strconv.FormatInt(r.ID, 10) == badID {
		panic("reading " + badID + " is bad")
	}
	if r.ID%100 == 0 {
		if _, err := os.Stat("crash"); err == nil {
			fmt.Println("about to crash")
			go explode()
			select {}
		}
	}
	return true
}

func explode() { panic("out of reach") }

// tally is an accumulator.
type tally struct {
	n, ids  int64
	devices map[string]int64
}

func (t *tally) Add(r reading) {
	t.Merge(&tally{1, r.ID, map[string]int64{r.Device: 1}})
}

func (t *tally) Merge(other *tally) {
	if t.n, t.ids = t.n+other.n, t.ids+other.ids; t.devices == nil {
		t.devices = map[string]int64{}
	}
	for device, n := range other.devices {
		t.devices[device] += n
	}
}

type total struct {
	WindowStart time.Time
	N           int64
	IDs         int64 `json:"ids"`
	Devices     map[string]int64
	Edition     string
}

// history is what a device has done. Its chain shows any row that is lost, doubled or out of order.
type history struct {
	chain int64
	open  []int64 // The readings of the present burst.
}

// burst is the readings of a device within 2 s of the first.
type burst struct {
	Device string
	End    time.Time
	N      int64
	IDs    int64 `json:"ids"`
	Chain  int64
}

type call = headwater.Context[string, history, burst]

func extend(c call, r reading) error {
	h := c.State()
	if len(h.open) == 0 {
		c.SetTimer(c.Time().Add(2 * time.Second))
	}
	h.chain, h.open = (h.chain*31+r.ID)%1_000_000_007, append(h.open, r.ID)
	return nil
}

func finish(c call) error {
	h := c.State()
	b := burst{Device: c.Key(), End: c.Time(), N: int64(len(h.open)), Chain: h.chain}
	for _, id := range h.open {
		b.IDs += id
	}
	h.open = nil
	c.Emit(b)
	return nil
}
