package graph

import "time"

// DefaultMaxStaleness is how long a closed pane's partials may take to leave unless SET says otherwise.
const DefaultMaxStaleness = time.Second

// StrategyNames returns the values of 'wan.strategy', each at the index of its Strategy.
func StrategyNames() []string { return []string{"auto", "oblivious", "all-to-one", "coordinated"} }

func (s Strategy) String() string { return StrategyNames()[s] }
