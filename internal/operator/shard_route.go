package operator

import (
	"math"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/progress"
)

const (
	keyGroupBits = 7
	// KeyGroups is how many parts the keys of an operator fall into, and so the most shards it can use.
	KeyGroups = 1 << keyGroupBits
)

// Router is the operator that deals items out to shards. Each shard has a range of key groups.
type Router struct {
	key     []int
	deliver func(shard int, items *batch.Batch) error
	rows    [][]uint32 // For each shard.
	hashes  []uint64
	part    *batch.Batch
}

// NewRouter returns a router that lends each shard's items to deliver.
func NewRouter(k Keyed, shards int, deliver func(shard int, items *batch.Batch) error) *Router {
	schema, key := k.Items()
	return &Router{key: key, deliver: deliver, rows: make([][]uint32, shards), part: batch.New(schema)}
}

// Rows implements Operator.
func (r *Router) Rows(b *batch.Batch) error {
	if len(r.rows) == 1 {
		return r.deliver(0, b)
	}
	for shard := range r.rows {
		r.rows[shard] = r.rows[shard][:0]
	}
	r.hashes = HashKeys(r.hashes, b, r.key)
	for row, hash := range r.hashes {
		shard := keyGroup(hash) * len(r.rows) / KeyGroups
		r.rows[shard] = append(r.rows[shard], uint32(row))
	}
	for shard, rows := range r.rows {
		if len(rows) == 0 {
			continue
		}
		r.part.Select(b, rows)
		if err := r.deliver(shard, r.part); err != nil {
			return err
		}
	}
	return nil
}

// Advance implements Operator. Shards hear of watermarks from whoever gathers their output.
func (*Router) Advance(progress.Time) error { return nil }

func keyGroup(hash uint64) int { return int(hash >> (64 - keyGroupBits)) }

// HashKeys returns a hash of each row's key, reusing hashes. Nodes and sites must agree on it,
// whatever their architecture and release, so it may never change. A NULL hashes as its zero slot.
func HashKeys(hashes []uint64, b *batch.Batch, key []int) []uint64 {
	hashes = append(hashes[:0], make([]uint64, b.Len)...)
	for _, index := range key {
		switch c := b.Columns[index]; c.Type.Kind.Storage() {
		case batch.InBytes:
			for row := range hashes {
				hashes[row] = mix(hashes[row], hashText(c.Text(row)))
			}
		case batch.InFloats:
			for row, f := range c.Floats {
				var bits uint64 // Both zeros are one key, and so are all NaNs.
				if f != 0 && !math.IsNaN(f) {
					bits = math.Float64bits(f)
				}
				hashes[row] = mix(hashes[row], bits)
			}
		default:
			for row, v := range c.Ints {
				hashes[row] = mix(hashes[row], uint64(v))
			}
		}
	}
	return hashes
}

// mix is one step of SplitMix64 (Steele, Lea and Flood, OOPSLA 2014), from the sum of its arguments.
func mix(hash, value uint64) uint64 {
	z := hash + value + 0x9e3779b97f4a7c15
	z = (z ^ z>>30) * 0xbf58476d1ce4e5b9
	z = (z ^ z>>27) * 0x94d049bb133111eb
	return z ^ z>>31
}

// hashText is 64-bit FNV-1a.
func hashText(text []byte) uint64 {
	hash := uint64(14695981039346656037)
	for _, c := range text {
		hash = (hash ^ uint64(c)) * 1099511628211
	}
	return hash
}
