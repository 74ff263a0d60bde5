//go:build !amd64 || purego

package jsonl

import (
	"github.com/headwater/headwater/internal/format/cell"
	"github.com/headwater/headwater/internal/format/scan"
)

func (c *keyCache) splitUsual(w *scan.Window, fields *cell.Fields, count, at, i int) (_, _, _ int) {
	return c.splitCompact(w, fields, count, at, i)
}
