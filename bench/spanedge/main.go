// Command spanedge is the job of the SpanEdge paper's experiment, for `bench spanedge` to measure.
//
// Arguments after -- are the flags of run. It checks its results, and prints a line for each: the
// sink's scope; a hash of the sink, its site and the tuple; and when the tuple was created and
// written, in microseconds of the Unix epoch.
package main

import (
	"bufio"
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"sync"
	"time"

	"github.com/zeebo/xxh3"
)

// anyHub stands for the site of the global sink.
const anyHub = ""

// delivery is a tuple at a sink.
type delivery struct {
	sink, site string
	hash       uint64
}

type arrival struct {
	delivery
	created, written time.Time
}

type experiment struct {
	tuples, rate, bytes int

	mu       sync.Mutex
	sources  map[source]bool
	arrivals []arrival
}

// check compares the results with those of a plain loop over the tuples, which knows no placement.
func (e *experiment) check() error {
	owed := map[delivery]int{}
	for s := range e.sources {
		local, global, both := keeps("local_"+s.kind), keeps("global_"+s.kind), keeps("global_ab")
		for n := range e.tuples {
			if t := (Tuple{Body: e.body(s, n)}); local(t) {
				owed[delivery{"result_" + s.kind, s.site, xxh3.Hash(t.Body)}]++
				if global(t) && both(t) {
					owed[delivery{"result_ab", anyHub, xxh3.Hash(t.Body)}]++
				}
			}
		}
	}
	for _, a := range e.arrivals {
		owed[a.delivery]--
	}
	for d, n := range owed {
		if n != 0 {
			return fmt.Errorf("wrong answer: the count of tuple %x in %s at site %q is off by %d", d.hash, d.sink, d.site, -n)
		}
	}
	return nil
}

func (e *experiment) run(flags []string) error {
	if err := e.job().Run(context.Background(), flags...); err != nil {
		return err
	}
	if err := e.check(); err != nil {
		return err
	}
	out := bufio.NewWriter(os.Stdout)
	for _, a := range e.arrivals {
		scope := "local"
		if a.site == anyHub {
			scope = "global"
		}
		fmt.Fprintln(out, scope, xxh3.HashString(fmt.Sprint(a.delivery)), a.created.UnixMicro(), a.written.UnixMicro())
	}
	return out.Flush()
}

func main() {
	e := &experiment{sources: map[source]bool{}}
	flag.IntVar(&e.tuples, "tuples", 4500, "tuples from each source")
	flag.IntVar(&e.rate, "rate", 450, "tuples a second from each source")
	flag.IntVar(&e.bytes, "bytes", 500, "random bytes in each tuple")
	flag.Parse()
	if err := e.run(flag.Args()); err != nil {
		log.Fatal(err)
	}
}
