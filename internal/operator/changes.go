package operator

import (
	"math/bits"
	"slices"
)

// changes is the groups of a pane that have changed since the last checkpoint. At a bit for each
// group it stays in the processor's cache, and gives the groups in the order of their memory.
type changes struct {
	words []uint64
	used  []uint32 // The words that are not zero, so that few changes in a large pane cost little.
	count int
	// most is set once three groups in four have changed. All then count as changed, which is
	// cheaper than keeping track.
	most bool
}

// add notes some groups of a pane that has n.
func (c *changes) add(groups []uint32, n int) {
	if c.most {
		return
	}
	c.words = append(c.words, make([]uint64, (n+63)/64-len(c.words))...)
	words, count := c.words, c.count
	for _, group := range groups {
		word := words[group/64]
		if word == 0 {
			c.used = append(c.used, group/64)
		}
		words[group/64] = word | 1<<(group%64)
		count += int(^word >> (group % 64) & 1)
	}
	c.count, c.most = count, count >= n-n/4
}

// sorted returns the groups in rising order. It does not serve once most is set.
func (c *changes) sorted() []uint32 {
	slices.Sort(c.used)
	groups := make([]uint32, 0, c.count)
	for _, at := range c.used {
		for word := c.words[at]; word != 0; word &= word - 1 {
			groups = append(groups, 64*at+uint32(bits.TrailingZeros64(word)))
		}
	}
	return groups
}

func (c *changes) forget() {
	for _, at := range c.used {
		c.words[at] = 0
	}
	c.used, c.count, c.most = c.used[:0], 0, false
}

func (c *changes) size() int { return 8*cap(c.words) + 4*cap(c.used) }

func (c *changes) reset() { *c = changes{words: c.words[:0], used: c.used[:0]} }

func (c *changes) trim() { c.words, c.used = slices.Clone(c.words), slices.Clone(c.used) }
