package broker

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/require"
)

func start(t testing.TB, c Config) *Broker {
	c.Site = "hub"
	b, err := Start(c)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

func open(b *Broker) (*Stream, error) {
	account, err := b.Local()
	if err != nil {
		return nil, err
	}
	return account.OpenStream("s")
}

func mustOpen(t testing.TB, b *Broker) *Stream {
	s, err := open(b)
	require.NoError(t, err)
	return s
}

func requireBounds(t *testing.T, s *Stream, want ...uint64) {
	t.Helper()
	first, last, err := s.Bounds()
	require.NoError(t, err)
	require.Equal(t, want, []uint64{first, last})
}

func TestStream(t *testing.T) {
	for _, dir := range []string{"", t.TempDir()} {
		b := start(t, Config{Dir: dir})
		s := mustOpen(t, b)
		requireBounds(t, s, 0, 0)
		for after, text := range []string{"one", "two", "three"} {
			require.NoError(t, s.Append(uint64(after), []byte(text)))
		}
		require.ErrorContains(t, s.Append(0, nil), "wrong last sequence")
		require.ErrorContains(t, s.Append(4, nil), "wrong last sequence")
		require.NoError(t, s.TrimBefore(2))
		requireBounds(t, s, 2, 3)
		_, err := s.Read(1)
		require.ErrorIs(t, err, ErrMissing)
		data, err := s.Read(2)
		require.NoError(t, err)
		require.Equal(t, "two", string(data))

		b.Close()
		require.ErrorIs(t, s.Append(3, nil), ErrClosed)
		_, err = b.Local()
		require.ErrorIs(t, err, ErrClosed)
	}
}

func TestMemoryBrokerHasNoFileOrSocket(t *testing.T) {
	temp := t.TempDir()
	t.Setenv("TMPDIR", temp)
	t.Setenv("TMP", temp)
	b := start(t, Config{})
	require.Nil(t, b.server.Addr())
	require.NoError(t, mustOpen(t, b).Append(0, []byte("x")))
	for range 2 {
		left, err := os.ReadDir(temp)
		require.NoError(t, err)
		require.Empty(t, left)
		b.Close()
	}
}

func TestCrashDuringStreamCreation(t *testing.T) {
	// The server writes the description and then its checksum.
	for _, unwritten := range [][]string{{server.JetStreamMetaFileSum}, {server.JetStreamMetaFileSum, server.JetStreamMetaFile, "msgs"}} {
		dir := t.TempDir()
		b := start(t, Config{Dir: dir})
		mustOpen(t, b)
		b.Close()
		streamDir := filepath.Join(dir, "jetstream", "$G", "streams", "s")
		for _, name := range unwritten {
			require.NoError(t, os.RemoveAll(filepath.Join(streamDir, name)))
		}
		for after := range uint64(2) {
			b = start(t, Config{Dir: dir})
			require.NoError(t, mustOpen(t, b).Append(after, []byte("x")))
			b.Close()
		}
		require.FileExists(t, filepath.Join(streamDir, server.JetStreamMetaFileSum))
	}
}

func TestLostMessagesAreAnError(t *testing.T) {
	dir := t.TempDir()
	b := start(t, Config{Dir: dir})
	require.NoError(t, mustOpen(t, b).Append(0, []byte("x")))
	b.Close()
	stored, err := os.ReadFile(filepath.Join(dir, "marks", "s.reached"))
	require.NoError(t, err)
	require.Equal(t, []byte{1, 1, 0, 0, 0, 0, 0, 0, 0}, stored[:markBytes-4], "the format of a mark is fixed")

	require.NoError(t, os.RemoveAll(filepath.Join(dir, "jetstream")))
	_, err = open(start(t, Config{Dir: dir}))
	require.ErrorIs(t, err, ErrDamaged)
}

func TestStartSaysWhyItFailed(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, "jetstream"), nil, 0o600))
	_, err := Start(Config{Site: "hub", Dir: dir})
	require.ErrorContains(t, err, "site hub: cannot start the broker")
	require.ErrorContains(t, err, "not a directory")
}

func TestBadNames(t *testing.T) {
	b := start(t, Config{})
	account, err := b.Local()
	require.NoError(t, err)
	for _, name := range []string{"", "a.b", "a>", "../a", "A"} {
		_, err := account.OpenStream(name)
		require.ErrorContains(t, err, "a stream's name", name)
	}
}

func BenchmarkStartWithOneStream(b *testing.B) {
	for _, where := range []string{"memory", "disk"} {
		b.Run(where, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				c := Config{}
				if where == "disk" {
					c.Dir = b.TempDir()
				}
				broker := start(b, c)
				mustOpen(b, broker)
				broker.Close()
			}
		})
	}
}
