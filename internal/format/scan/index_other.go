//go:build !amd64 || purego

package scan

func index(stops *[Size + block]uint16, text, _ []byte, a, b byte) (count int, ascii bool) {
	return indexWords(stops, text, a, b)
}
