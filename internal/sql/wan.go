package sql

import (
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/option"
	"github.com/headwater/headwater/internal/topology"
)

func (b *binder) setStrategy(o option.Option) error {
	names := graph.StrategyNames()
	i := slices.Index(names, strings.ToLower(strings.TrimSpace(o.Value)))
	if i < 0 {
		return diag.Errorf(o.ValuePos, "'%s' cannot be %q", o.Key, o.Value).WithHint("%s", diag.Suggest(o.Value, "strategies", names))
	}
	b.graph.Settings.Strategy = graph.Strategy(i)
	return nil
}

func (b *binder) setMaxStaleness(o option.Option) error {
	staleness, ok := option.ParseDuration(strings.TrimSpace(o.Value))
	if !ok || staleness < 0 {
		return diag.Errorf(o.ValuePos, "'%s' cannot be %q", o.Key, o.Value).
			WithHint("give a length of time such as '500 ms' or '1 min', or '0 s' for the freshest results")
	}
	b.graph.Settings.MaxStaleness, b.graph.Settings.StalenessSet = staleness, true
	return nil
}

func (b *binder) setPriority(o option.Option) error {
	var ok bool
	if b.graph.Settings.Priority, ok = topology.ParsePriority(strings.TrimSpace(o.Value)); !ok {
		return diag.Errorf(o.ValuePos, "'%s' cannot be %q", o.Key, o.Value).WithHint("give 'low', 'normal' or 'high'")
	}
	return nil
}
