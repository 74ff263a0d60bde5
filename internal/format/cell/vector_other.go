//go:build !amd64 || purego

package cell

import (
	"github.com/headwater/headwater/internal/format/scan"
	"github.com/headwater/headwater/internal/scalar"
)

// Without vector code, its callers' own loops take every cell.

func matchLines(w *scan.Window, s *shape, feed int, r run) int { return matchWords(w, s, feed, r) }

func vectorInts([]int64, *scan.Window, run, int64, int64) int { return 0 }

func vectorFloats([]float64, *scan.Window, run) int { return 0 }

type dayPattern struct{}

func (dayPattern) read([]int64, *scan.Window, run) int { return 0 }

func (dayPattern) miss([]byte, *scalar.TimeParser) {}
