package scan

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

type indexer func(stops *[Size + block]uint16, text []byte, a, b byte) (count int, ascii bool)

func indexers() map[string]indexer {
	all := map[string]indexer{"words": indexWords}
	addVectorIndexers(all)
	return all
}

func checkIndexers(t *testing.T, text []byte, a, b byte) {
	want := []uint16{}
	for at, c := range text {
		if c == a || c == b || c < ' ' {
			want = append(want, uint16(at))
		}
	}
	for name, index := range indexers() {
		var stops [Size + block]uint16
		count, ascii := index(&stops, text, a, b)
		require.Equal(t, want, stops[:count], name)
		require.Equal(t, !slices.ContainsFunc(text, func(c byte) bool { return c > 0x7f }), ascii, name)
	}
}

func TestIndexersFindEveryStop(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for _, length := range []int{0, block, 3 * block, Size} {
		for _, values := range []int{32, 48, 128, 256} { // From all stops to few.
			text := make([]byte, length)
			for i := range text {
				text[i] = byte(random.IntN(values))
			}
			checkIndexers(t, text, ',', '"')
		}
	}
}

func FuzzIndex(f *testing.F) {
	f.Add([]byte("a,\"é\"\x1f\x20\xac\r\n"), byte(','), byte('"'))
	f.Fuzz(func(t *testing.T, text []byte, a, b byte) {
		text = slices.Concat(text[:min(len(text), Size-block)], make([]byte, block))
		checkIndexers(t, text[:len(text)&^(block-1)], a&0x7f, b&0x7f)
	})
}

func TestLoadTakesWholeLines(t *testing.T) {
	var w Window
	long := string(bytes.Repeat([]byte("x"), Size-1))
	for data, want := range map[string]string{
		"": "", "a\nb": "a\nb\n", long: long + "\n", long + "\nb": long + "\n", long + "x\n": "", "a\n" + long: "a\n",
	} {
		w.Load([]byte(data))
		require.Equal(t, want, string(w.Text(0, w.Len)))
	}
}

func BenchmarkIndex(b *testing.B) {
	text := bytes.Repeat([]byte(`{"device":"device-01234","temp":21.37,"note":"some short text"}`+"\n"), Size/block)
	for name, index := range indexers() {
		b.Run(name, func(b *testing.B) {
			var stops [Size + block]uint16
			b.SetBytes(Size)
			for b.Loop() {
				index(&stops, text, '"', '"')
			}
		})
	}
}
