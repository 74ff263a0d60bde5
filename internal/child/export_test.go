package child

import (
	"cmp"
	"time"
)

// Patience is for tests of hangs. Limits that are left at zero are never reached.
type Patience = patience

// WithPatience returns a config that beats often.
func (c Config) WithPatience(p Patience) Config {
	c.patience = patience{10 * time.Millisecond, cmp.Or(p.Starting, 1<<30), cmp.Or(p.Silent, 1<<30), cmp.Or(p.Slow, time.Hour), cmp.Or(p.Stuck, time.Hour)}
	return c
}

// Pid returns the id of a prepared task's process.
func (t *Task) Pid() int { return t.child.command.Process.Pid }
