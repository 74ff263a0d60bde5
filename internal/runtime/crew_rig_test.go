package runtime_test

import (
	"context"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/crew"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/format"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/runtime"
	"github.com/headwater/headwater/internal/topology"
)

var allNodes = []string{"n1", "n2", "n3", "n4"}

// layout is a site's nodes during one start of a task.
type layout struct {
	self   string
	live   []string // Nil for a lone node.
	having []string // The nodes that have the tables.
	shared bool
	// doomed, if not empty, dies at a random point. With an absent source, the task is stopped at one.
	doomed string
	stop   bool
}

func crewOf(self string, live ...string) layout {
	return layout{self: self, live: live, having: live, shared: true}
}

// testCrew gives the tasks of a run the nodes that next returns, which talk through a real broker.
type testCrew struct {
	*testRun
	conn   *nats.Conn
	starts int
	next   func() layout
	// Each is nil, or says how a node differs from the others.
	hostOf  func(node string, host *runtime.Host)
	sitesOf func(node string) []topology.Site
}

func withCrew(run *testRun) *testCrew {
	b, err := broker.Start(broker.Config{Site: "a"})
	require.NoError(run, err)
	run.Cleanup(b.Close)
	local, err := b.Local()
	require.NoError(run, err)
	c := &testCrew{testRun: run, conn: local.Conn()}
	run.staff = c.staff
	return c
}

// on fixes the layout of the starts to come.
func (c *testCrew) on(l layout) *testCrew {
	if c.next = func() layout { return l }; c.sitesOf != nil {
		c.sites = c.sitesOf(l.self)
	}
	return c
}

func (c *testCrew) staff(planned *plan.Task, host *runtime.Host, terms *runtime.Terms) (restored func(*runtime.Task)) {
	l := c.next()
	if terms.Node = l.self; l.live == nil {
		return func(*runtime.Task) {}
	}
	c.starts++
	address := fmt.Sprint(c.starts, " ")
	terms.Crew = &runtime.Crew{
		Self: l.self, Nodes: l.live, Sources: map[string]runtime.CrewSource{},
		Call: func(ctx context.Context, node string, hello []byte) (runtime.Conversation, error) {
			return crew.Call(ctx, c.conn, address+node, hello)
		},
	}
	for _, table := range c.graph.Tables {
		terms.Crew.Sources[table.Name] = runtime.CrewSource{Nodes: l.having, Shared: l.shared}
	}
	life, kill := context.WithCancel(context.Background())
	c.Cleanup(kill)
	var reads atomic.Int64
	if fatal := 1 + c.rand.Int64N(30); l.doomed != "" {
		watchReads(host, func() {
			if reads.Add(1) == fatal {
				kill()
			}
		})
	}
	for _, node := range l.live {
		switch node {
		case l.self:
		case l.doomed:
			c.serve(life, address, node, planned, *host)
		default:
			c.serve(context.Background(), address, node, planned, *host)
		}
	}
	if c.hostOf != nil {
		c.hostOf(l.self, host)
	}
	after := time.Duration(c.rand.IntN(20_000)) * time.Microsecond
	return func(task *runtime.Task) {
		if l.stop {
			time.AfterFunc(after, task.Stop)
		}
		if len(planned.In) > 0 {
			time.AfterFunc(after, kill)
		}
	}
}

// serve has a node assist with a task, from a plan and a host of its own, until life ends.
func (c *testCrew) serve(life context.Context, address, node string, owners *plan.Task, host runtime.Host) {
	if host.Connectors = slices.Clone(host.Connectors); c.hostOf != nil {
		c.hostOf(node, &host)
	}
	sites := c.sites
	if c.sitesOf != nil {
		c.sites = c.sitesOf(node)
	}
	p := c.planAt(owners.Site.Name)
	c.sites = sites
	task := p.Tasks[slices.IndexFunc(p.Tasks, func(task *plan.Task) bool { return taskName(task) == taskName(owners) })]
	stop, err := crew.Listen(c.conn, address+node, func(ctx context.Context, conn *crew.Conn, hello []byte) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(life, cancel)()
		if err := runtime.Assist(ctx, conn, hello, p, task, &host, node); life.Err() == nil {
			return err
		}
		return errCrash
	})
	require.NoError(c, err)
	c.Cleanup(stop)
}

// someNodes returns self and some others, sorted.
func (c *testCrew) someNodes(self string) []string {
	return slices.DeleteFunc(slices.Clone(allNodes), func(node string) bool { return node != self && c.rand.IntN(3) == 0 })
}

// withChangingCrews gives each start other nodes, which share the sources. While *rough holds, some die.
func withChangingCrews(run *testRun, rough *bool) *testCrew {
	c := withCrew(run)
	c.next = func() layout {
		l := layout{self: oneOf(c.rand, allNodes...), shared: true}
		if c.rand.IntN(5) > 0 {
			l.live = c.someNodes(l.self)
			l.having = c.someNodes(oneOf(c.rand, l.live...))
		}
		if *rough && c.rand.IntN(2) == 0 {
			l.doomed = oneOf(c.rand, allNodes...)
		}
		return l
	}
	return c
}

// scatterFiles makes each file one of three nodes' own. While *rough holds, nodes die or are dead.
func (c *testCrew) scatterFiles(rough *bool) {
	having := allNodes[:3]
	c.hostOf = func(node string, host *runtime.Host) {
		files := &host.Connectors[0]
		newSource := files.NewSource
		files.NewSource = func(table connector.Table, columns format.Columns) connector.Source {
			return partOfSource{newSource(table, columns), func(split connector.Split) bool {
				return having[crc32.ChecksumIEEE([]byte(split.Name()))%3] == node
			}}
		}
	}
	c.next = func() layout {
		l := layout{self: oneOf(c.rand, allNodes...), live: allNodes, having: having}
		if *rough {
			l.live, l.doomed, l.stop = c.someNodes(l.self), oneOf(c.rand, allNodes...), true
		}
		return l
	}
}

type partOfSource struct {
	connector.Source
	has func(connector.Split) bool
}

func (s partOfSource) Open() ([]connector.Split, error) {
	splits, err := s.Source.Open()
	return slices.DeleteFunc(splits, func(split connector.Split) bool { return !s.has(split) }), err
}

// readSome runs site a until it has read so many rows from each of so many files, and stops it.
func (c *testCrew) readSome(rows, files int, terms runtime.Terms) runtime.Status {
	task, wait := c.background("a", turn{terms: terms, host: func(host *runtime.Host) {
		host.Tuning = runtime.Tuning{BlockBytes: 1}
		filesystem := &host.Connectors[0]
		newSource := filesystem.NewSource
		filesystem.NewSource = func(table connector.Table, columns format.Columns) connector.Source {
			return stallingSource{newSource(table, columns), rows}
		}
	}})
	awaitStatus(c.T, task, func(s runtime.Status) bool { return s.Read == int64(rows*files) })
	task.Stop()
	require.NoError(c, wait())
	require.NoError(c, task.Close())
	return task.Status()
}

// stallingSource has splits that bring nothing after so many reads.
type stallingSource struct {
	connector.Source
	reads int
}

func (s stallingSource) Open() ([]connector.Split, error) {
	splits, err := s.Source.Open()
	for i, split := range splits {
		splits[i] = &stallingSplit{split, s.reads}
	}
	return splits, err
}

type stallingSplit struct {
	connector.Split
	left int
}

func (s *stallingSplit) Read(ctx context.Context, into connector.Block) (connector.Extent, error) {
	if s.left--; s.left < 0 {
		<-ctx.Done()
	}
	return s.Split.Read(ctx, into)
}

// apart gives each node a folder of its own, where the paths of site a start. Only n1 and n2 name one.
func (c *testCrew) apart() *testCrew {
	c.sitesOf = func(node string) []topology.Site {
		text := fleetOf("a")
		if node != "n1" && node != "n2" {
			text = "sites: [{name: hub, tier: hub}, {name: a, tier: spoke, sources: {events: {}}}]"
		}
		parsed, err := topology.Parse(&diag.Source{Name: filepath.Join(c.dir, node, "sites.yaml"), Text: text})
		require.NoError(c, err)
		return parsed.Sites
	}
	return c
}
