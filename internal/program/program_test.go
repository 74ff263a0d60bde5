package program

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/broker"
)

// sample returns so many bytes that pack to about half, and their chunks.
func sample(tb testing.TB, size int) (plain []byte, m Manifest, chunks [][]byte) {
	plain = make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(plain[:size/2])
	m, err := Scan(bytes.NewReader(plain))
	require.NoError(tb, err)
	for i := range m.Chunks() {
		chunk, err := m.Pack(bytes.NewReader(plain), i)
		require.NoError(tb, err)
		require.LessOrEqual(tb, len(chunk), MaxChunkBytes)
		chunks = append(chunks, chunk)
	}
	return plain, m, chunks
}

func hashOf(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func openStore(t *testing.T, dir string) (Store, func()) {
	b, err := broker.Start(broker.Config{Site: "lyon", Dir: dir})
	require.NoError(t, err)
	t.Cleanup(b.Close)
	account, err := b.Local()
	require.NoError(t, err)
	return Store{account}, b.Close
}

func open(t *testing.T, s Store, id string) *Stored {
	b, err := s.Open(t.Context(), id)
	require.NoError(t, err)
	return b
}

func TestTheManifestsFormatIsFixed(t *testing.T) {
	m, err := Scan(strings.NewReader("abc"))
	require.NoError(t, err)
	require.Equal(t, "0100000003"+hashOf([]byte("abc")), hex.EncodeToString(m.data))
	require.Equal(t, hashOf(m.data), m.ID())

	for want, data := range map[string][]byte{
		"use a newer headwater": slices.Concat([]byte{2}, m.data[1:]),
		"one hash for each":     m.data[:20],
		"1 byte to 256 MiB":     {1, 0x10, 0, 0, 1},
	} {
		_, err = ParseManifest(hashOf(data), data)
		require.ErrorContains(t, err, want)
	}
}

func TestABinaryOfAnySizeComesThroughAStore(t *testing.T) {
	store, _ := openStore(t, "")
	cache := Cache{filepath.Join(t.TempDir(), "programs")}
	for _, size := range []int{1, chunkBytes - 1, chunkBytes, chunkBytes + 1, 4 * chunkBytes} {
		plain, m, chunks := sample(t, size)
		b := open(t, store, m.ID())
		for _, chunk := range chunks {
			require.False(t, b.Whole())
			require.NoError(t, b.Add(chunk))
		}
		require.True(t, b.Whole())
		require.Error(t, b.Add(chunks[1]))
		require.ErrorIs(t, cache.Verify(m.ID()), fs.ErrNotExist)
		require.NoError(t, cache.Put(b))
		require.NoError(t, cache.Verify(m.ID()))
		got, err := os.ReadFile(cache.Path(m.ID()))
		require.NoError(t, err)
		require.True(t, bytes.Equal(plain, got), size)
	}
}

func TestATransferGoesOnWhereItWasAndTakesOnlyTheRightChunk(t *testing.T) {
	dir := t.TempDir()
	store, stop := openStore(t, dir)
	_, m, chunks := sample(t, 4*chunkBytes)
	b := open(t, store, m.ID())
	require.ErrorIs(t, b.Add(chunks[1]), ErrDamaged)
	require.NoError(t, errors.Join(b.Add(chunks[0]), b.Add(chunks[1])))
	stop()

	store, _ = openStore(t, dir)
	b, rival := open(t, store, m.ID()), open(t, store, m.ID())
	require.Equal(t, 2, b.Have)
	flipped := slices.Clone(chunks[2])
	flipped[len(flipped)/2] ^= 1
	for _, wrong := range [][]byte{nil, chunks[1], chunks[3], flipped, chunks[2][:100], slices.Concat(chunks[2], chunks[2])} {
		require.ErrorIs(t, b.Add(wrong), ErrDamaged)
	}
	require.NoError(t, b.Add(chunks[2]))
	require.ErrorIs(t, rival.Add(chunks[2]), broker.ErrConflict)
	require.NoError(t, errors.Join(rival.Refresh(), rival.Add(chunks[3]), rival.Add(chunks[4])))
	require.True(t, rival.Whole())

	require.NoError(t, rival.stream.Append(5, []byte("beyond its end")))
	require.NoError(t, rival.Refresh())
	require.ErrorIs(t, rival.Unpack(io.Discard), ErrDamaged)
	require.NoError(t, rival.stream.TrimBefore(3))
	_, err := store.Open(t.Context(), m.ID())
	require.ErrorIs(t, err, ErrDamaged)

	ids, err := store.IDs(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{m.ID()}, ids)
	require.NoError(t, store.Delete(t.Context(), m.ID()))
	require.Zero(t, open(t, store, m.ID()).Have)
}

func TestACacheFindsDamageAndSweepsOnlyItsOwnFiles(t *testing.T) {
	cache := Cache{t.TempDir()}
	plain, m, _ := sample(t, chunkBytes+10)
	flipped := slices.Clone(plain)
	flipped[chunkBytes+9] ^= 1
	for _, damaged := range [][]byte{nil, plain[:chunkBytes], flipped, append(slices.Clone(plain), 0)} {
		require.NoError(t, os.WriteFile(cache.Path(m.ID()), damaged, 0o600))
		require.ErrorIs(t, cache.Verify(m.ID()), ErrDamaged)
	}
	other := hashOf(nil)
	for _, path := range []string{cache.Path(other), filepath.Join(cache.Dir, other+".part"), filepath.Join(cache.Dir, "notes.txt")} {
		require.NoError(t, os.WriteFile(path, nil, 0o600))
	}
	require.NoError(t, cache.Sweep(func(id string) bool { return id == m.ID() }))
	left, err := filepath.Glob(filepath.Join(cache.Dir, "*"))
	require.NoError(t, err)
	require.ElementsMatch(t, []string{cache.Path(m.ID()), filepath.Join(cache.Dir, "notes.txt")}, left)
}

func FuzzManifest(f *testing.F) {
	_, _, chunks := sample(f, 100)
	f.Add(chunks[0], chunks[1], 1)
	f.Add([]byte{1, 0xff, 0xff, 0xff, 0xff}, []byte{}, 0)
	f.Fuzz(func(t *testing.T, manifest, chunk []byte, number int) {
		m, err := ParseManifest(hashOf(manifest), manifest)
		if err != nil {
			return
		}
		if plain, err := m.Unpack(number, chunk); err == nil {
			require.Equal(t, hashOf(plain), hex.EncodeToString(manifest[manifestHead+(number-1)*sha256.Size:][:sha256.Size]))
		}
	})
}
