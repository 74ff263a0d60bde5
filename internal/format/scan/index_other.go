//go:build !amd64 || purego

package scan

func index(stops *[Size + block]uint16, text []byte, a, b byte) (ascii bool) {
	return indexWords(stops, text, a, b)
}
