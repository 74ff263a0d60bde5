package flow

import (
	"errors"

	"github.com/headwater/headwater/internal/graph"
)

// Compile returns the program's optimised graph. Relative paths start at dir.
func (p *Program) Compile(dir string) (*graph.Graph, error) { return nil, errors.ErrUnsupported }
