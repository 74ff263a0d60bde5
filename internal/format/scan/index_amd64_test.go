//go:build !purego

package scan

func addVectorIndexers(all map[string]indexer) {
	if hasAVX2() {
		all["avx2"] = func(stops *[Size + block]uint16, text []byte, a, b byte) (int, bool) {
			return indexAVX2(stops, text, nil, a, b, &setBits)
		}
	}
	if hasAVX512() {
		all["avx512"] = func(stops *[Size + block]uint16, text []byte, a, b byte) (int, bool) {
			return indexAVX512(stops, text, nil, a, b)
		}
	}
}
