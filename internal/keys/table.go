// Package keys numbers the distinct keys of a GROUP BY.
//
// Every key becomes two words, which hold the key itself if it is short, so most lookups compare
// no bytes and follow no pointer. Rows are handled a chunk at a time on the stack, which keeps an
// idle table small and lets the cache misses of a large one overlap.
package keys

import (
	"bytes"
	"hash/maphash"
	"math/bits"
	"slices"

	"github.com/headwater/headwater/internal/batch"
)

const (
	// MaxKeys bounds a table's keys, which by then take 24 GiB. Callers watch Size to stop sooner.
	MaxKeys = 1 << 30

	chunkRows = 64
	minSlots  = 8
	// sparseSlots is the size up to which a table stays a quarter full and not half: while the
	// slots fit the cache, a mispredicted second probe costs more than the room does.
	sparseSlots = 1 << 16
	// cachedKeys is about how many keys the processor's cache holds.
	cachedKeys = 1 << 15
	tableBytes = 160 // The Table itself.
)

// Table numbers distinct keys densely from 0, in order of first appearance. NULL is a key of its
// own, 0.0 equals -0.0, and NaN equals NaN. Each table hashes with a random seed, so that no
// choice of keys makes it slow; the numbers never depend on that seed.
type Table struct {
	types []batch.Type
	// slots is probed linearly. A slot is zero if it is free. Otherwise the bits of len(slots)-1
	// hold a group plus one, and the bits above them are those of its key's hash.
	slots   []uint32
	keys    []key  // By group.
	long    []byte // The keys that do not fit their words, each after its length.
	seed    maphash.Seed
	salt    key
	touched uint64 // Keeps the compiler from dropping the loads of touch.
}

// chunk is some rows' keys, ready to be looked up.
type chunk struct {
	keys   [chunkRows]key
	hashes [chunkRows]uint32
}

// NewTable returns an empty table for keys of the given types, which it borrows for good. If there
// are none, every row is in group 0.
func NewTable(types []batch.Type) *Table {
	seed := maphash.MakeSeed()
	return &Table{types: types, seed: seed, salt: key{maphash.String(seed, "a"), maphash.String(seed, "b")}}
}

// Len returns the number of groups.
func (t *Table) Len() int { return len(t.keys) }

// Size returns the bytes that the table holds, in constant time.
func (t *Table) Size() int { return tableBytes + 4*cap(t.slots) + 16*cap(t.keys) + cap(t.long) }

// Reset drops every key and keeps the memory. It costs what the table held, not what it once grew to.
func (t *Table) Reset() {
	t.slots = t.slots[:min(len(t.slots), slotsFor(len(t.keys)))]
	clear(t.slots)
	t.keys, t.long = t.keys[:0], t.long[:0]
}

// Trim frees the memory that the keys do not need.
func (t *Table) Trim() {
	t.keys, t.long, t.slots = slices.Clone(t.keys), slices.Clone(t.long), nil
	if len(t.types) > 0 {
		t.grow()
	}
}

// Assign appends to dst the group of each of rows in cols, adding the keys that are new.
// Keys are copied.
func (t *Table) Assign(dst []uint32, cols []*batch.Column, rows []uint32) []uint32 {
	if len(rows) == 0 {
		return dst
	}
	base := len(dst)
	dst = slices.Grow(dst, len(rows))[:base+len(rows)]
	groups := dst[base:]
	if len(t.types) == 0 {
		t.keys = append(t.keys[:0], key{})
		clear(groups)
		return dst
	}
	if len(t.slots) == 0 {
		t.grow()
	}
	if len(t.types) > 1 {
		t.assignTuples(groups, cols, rows)
		return dst
	}
	var c chunk
	for len(rows) > 0 {
		n := min(len(rows), chunkRows)
		t.packColumn(c.keys[:n], cols[0], rows[:n])
		t.lookUp(groups[:n], &c, cols[0], rows[:n])
		groups, rows = groups[n:], rows[n:]
	}
	return dst
}

// lookUp finds the groups of a chunk. The bytes of its long keys are those of rows in texts.
func (t *Table) lookUp(groups []uint32, c *chunk, texts *batch.Column, rows []uint32) {
	keys, hashes, salt := c.keys[:len(groups)], c.hashes[:len(groups)], t.salt
	for i, k := range keys {
		hashes[i] = k.hash(salt)
	}
	if len(t.keys) > cachedKeys {
		t.touch(groups, hashes)
	}
	for i := 0; i < len(groups); {
		if keys[i].isLong() {
			groups[i] = t.findOrAdd(keys[i], hashes[i], texts.Text(int(rows[i])))
			i++
		} else if i += t.findShort(groups[i:], keys[i:], hashes[i:]); i < len(groups) && !keys[i].isLong() {
			groups[i] = t.findOrAdd(keys[i], hashes[i], nil)
			i++
		}
	}
}

// touch loads each hash's first slot, then the key that it most likely finds, then that key's bytes.
// Within a pass no branch waits for memory, so the processor fetches for many rows at once (Chen,
// Ailamaki, Gibbons and Mowry, "Improving Hash Join Performance through Prefetching", ICDE 2004).
// It overwrites likely.
func (t *Table) touch(likely, hashes []uint32) {
	slots, keys, mask := t.slots, t.keys, uint32(len(t.slots)-1)
	var sum uint64
	for _, h := range hashes {
		sum += uint64(slots[h&mask])
	}
	likely = likely[:0]
	for _, h := range hashes {
		for at := h; slots[at&mask] != 0; at++ {
			if slot := slots[at&mask]; slot^h <= mask {
				likely = append(likely, slot&mask-1)
				break
			}
		}
	}
	for _, group := range likely {
		sum += keys[group].tail
	}
	if len(t.long) > 0 {
		for _, group := range likely {
			if k := keys[group]; k.isLong() {
				sum += uint64(t.long[k.tail&^longTag])
			}
		}
	}
	t.touched = sum
}

// findShort finds groups until it meets a key that is new or long, and returns how many it found.
// It calls nothing, so its variables stay in registers.
func (t *Table) findShort(groups []uint32, keys []key, hashes []uint32) int {
	slots, known, mask := t.slots, t.keys, uint32(len(t.slots)-1)
	keys, hashes = keys[:len(groups)], hashes[:len(groups)]
	for i, h := range hashes {
		for at := h; ; at++ {
			slot := slots[at&mask]
			if slot == 0 {
				return i
			}
			if slot^h > mask {
				continue
			}
			if group := slot&mask - 1; known[group] == keys[i] {
				groups[i] = group
				break
			}
			return i
		}
	}
	return len(groups)
}

// findOrAdd returns the group of any key. If k is long, text is its bytes.
func (t *Table) findOrAdd(k key, hash uint32, text []byte) uint32 {
	mask := uint32(len(t.slots) - 1)
	at := hash
	for ; t.slots[at&mask] != 0; at++ {
		slot := t.slots[at&mask]
		if slot^hash > mask {
			continue
		}
		group := slot&mask - 1
		if known := t.keys[group]; known == k || k.isLong() && known.isLong() && bytes.Equal(t.longText(known), text) {
			return group
		}
	}
	if len(t.keys) == MaxKeys {
		panic("keys: a table has outgrown MaxKeys")
	}
	if k.isLong() {
		k = t.storeLong(k, text)
	}
	if n := len(t.keys); n == cap(t.keys) { // Left to append, a large table is copied twice as often.
		t.keys = append(make([]key, 0, n+max(n/2, min(n, cachedKeys), 2)), t.keys...)
	}
	t.keys = append(t.keys, k)
	t.slots[at&mask] = hash&^mask | uint32(len(t.keys))
	if slotsFor(len(t.keys)) > len(t.slots) {
		t.grow()
	}
	return uint32(len(t.keys) - 1)
}

// slotsFor returns the number of slots, a power of two, that n keys need.
func slotsFor(n int) int {
	halfFull := 2 << bits.Len(uint(max(n, 1)-1))
	if halfFull < sparseSlots {
		return max(2*halfFull, minSlots)
	}
	return halfFull
}

func (t *Table) grow() {
	if n := slotsFor(len(t.keys)); n <= cap(t.slots) {
		t.slots = t.slots[:n]
		clear(t.slots)
	} else {
		t.slots = make([]uint32, n)
	}
	slots, mask := t.slots, uint32(len(t.slots)-1)
	for group, k := range t.keys {
		hash := k.hash(t.salt)
		at := hash
		for slots[at&mask] != 0 {
			at++
		}
		slots[at&mask] = hash&^mask | uint32(group+1)
	}
}
