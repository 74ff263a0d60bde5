package runtime

import (
	"context"
	"errors"

	"github.com/headwater/headwater/internal/crew"
	"github.com/headwater/headwater/internal/plan"
)

// Crew is the nodes of a site, as the owner of a task sees them.
type Crew struct {
	Self    string
	Nodes   []string              // The live ones, sorted, with Self.
	Sources map[string]CrewSource // By table. Only Self has one that is not listed.
	// Call starts a conversation with another node, which passes it and hello to Assist.
	Call func(ctx context.Context, node string, hello []byte) (*crew.Conn, error)
}

// CrewSource says which of a site's nodes have a table.
type CrewSource struct {
	Nodes []string // Live or not.
	// Shared says that they see the same splits, which are shared out among the live ones.
	// Otherwise each has its own, and windows wait for a dead one.
	Shared bool
}

// Assist does the part of a task that its owner asks for in hello, until the conversation ends.
func Assist(_ context.Context, _ *crew.Conn, _ []byte, _ *plan.Plan, _ *plan.Task, _ *Host, _ string) error {
	return errors.ErrUnsupported
}
