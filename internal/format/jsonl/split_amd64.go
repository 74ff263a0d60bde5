//go:build !purego

package jsonl

import (
	"golang.org/x/sys/cpu"

	"github.com/headwater/headwater/internal/format/cell"
	"github.com/headwater/headwater/internal/format/scan"
)

// For the assembler. A cell.Field is two 16-bit bounds, the second with a kind, and a 32-bit slot.
//
//nolint:unused // The linter does not read assembly.
const (
	textBits  = int(cell.Text) * scan.Size
	tokenBits = int(cell.Token) * scan.Size
)

// splitUsual is splitCompact, in a form that does not branch on whether a value is a string. When
// the order of keys varies from line to line, that branch cannot be predicted.
func (c *keyCache) splitUsual(w *scan.Window, fields *cell.Fields, count, at, i int) (_, _, _ int) {
	if !cpu.X86.HasBMI2 {
		return c.splitCompact(w, fields, count, at, i)
	}
	text, stops := w.Arrays()
	return splitBMI2(&c.entries[0], &text[0], &stops[0], fields, count, at, i)
}

//go:noescape
func splitBMI2(keys *cachedKey, text *byte, stops *uint16, fields *cell.Fields, count, at, i int) (newCount, newAt, newI int)
