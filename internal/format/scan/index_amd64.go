//go:build !purego

package scan

import "golang.org/x/sys/cpu"

// index is indexWords. It also starts to fetch ahead, the next text, into the cache.
func index(stops *[Size + block]uint16, text, ahead []byte, a, b byte) (count int, ascii bool) {
	switch {
	case hasAVX512():
		return indexAVX512(stops, text, ahead, a, b)
	case hasAVX2():
		return indexAVX2(stops, text, ahead, a, b, &setBits)
	default:
		return indexWords(stops, text, a, b)
	}
}

func hasAVX2() bool { return cpu.X86.HasAVX2 && cpu.X86.HasPOPCNT }

func hasAVX512() bool { return hasAVX2() && cpu.X86.HasAVX512BW && cpu.X86.HasAVX512VBMI2 }

// setBits lists, for each byte, the positions of its set bits.
var setBits = func() (table [256][8]uint16) {
	for mask := range table {
		positions := table[mask][:0]
		for bit := range uint16(8) {
			if mask>>bit&1 != 0 {
				positions = append(positions, bit)
			}
		}
	}
	return table
}()

//go:noescape
func indexAVX2(stops *[Size + block]uint16, text, ahead []byte, a, b byte, table *[256][8]uint16) (count int, ascii bool)

//go:noescape
func indexAVX512(stops *[Size + block]uint16, text, ahead []byte, a, b byte) (count int, ascii bool)
