package fleet

import (
	"path/filepath"
	"sync"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/flow"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/sql"
)

// maxGraphs bounds a Graphs, which starts again when it is full.
const maxGraphs = 512

// Graphs remembers what texts compile to. It is safe for concurrent use.
type Graphs struct {
	mu       sync.Mutex
	compiled map[Text]*graph.Graph
}

// Compile returns the graph of a text, which must not be changed.
func (c *Graphs) Compile(text Text) (*graph.Graph, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if g := c.compiled[text]; g != nil {
		return g, nil
	}
	g, err := text.compile()
	if err != nil {
		return nil, err
	}
	if c.compiled == nil || len(c.compiled) == maxGraphs {
		c.compiled = map[Text]*graph.Graph{}
	}
	c.compiled[text] = g
	return g, nil
}

func (t Text) compile() (*graph.Graph, error) {
	if t.Flow == "" {
		return sql.Compile(&diag.Source{Name: t.File, Text: t.SQL})
	}
	program, err := flow.Decode(t.Flow)
	if err != nil {
		return nil, err
	}
	return program.Compile(filepath.Dir(t.File))
}
