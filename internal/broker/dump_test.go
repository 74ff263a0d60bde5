package broker

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"sync"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

func local(t testing.TB, b *Broker) *Account {
	a, err := b.Local()
	require.NoError(t, err)
	return a
}

func named(t testing.TB, b *Broker, name string) *Stream {
	s, err := local(t, b).OpenStream(name)
	require.NoError(t, err)
	return s
}

func bucket(t testing.TB, b *Broker, name string) jetstream.KeyValue {
	kv, err := local(t, b).js.CreateKeyValue(t.Context(), jetstream.KeyValueConfig{Bucket: name})
	require.NoError(t, err)
	return kv
}

func dump(t testing.TB, b *Broker) []byte {
	var out bytes.Buffer
	require.NoError(t, b.Dump(t.Context(), &out))
	return out.Bytes()
}

// contents lists what a dump holds, apart from how it is stored.
func contents(t testing.TB, dump []byte) (lines []string) {
	require.NoError(t, readDump(bytes.NewReader(dump), func(h dumpHead, r *dumpReader) error {
		lines = append(lines, fmt.Sprint(h.Config.Name, " ", h.First, h.Last, h.Config.MaxBytes, h.Config.MaxMsgsPer))
		_, err := r.messages(func(m dumpMessage) error {
			lines = append(lines, fmt.Sprintf("%d %d %s %q %x", m.seq, m.unixNano, m.subject, m.header, sha256.Sum256(m.data)))
			return nil
		})
		return err
	}))
	return lines
}

func fill(t testing.TB, b *Broker, bigBytes int) {
	named(t, b, "empty")
	for _, name := range []string{"a", "log-a"} {
		s := named(t, b, name)
		for after, size := range []int{1, 2, 0, bigBytes} {
			require.NoError(t, s.Append(uint64(after), bytes.Repeat([]byte("x"), size)))
		}
		require.NoError(t, s.TrimBefore(2))
	}
	drained := named(t, b, "drained")
	require.NoError(t, drained.Append(0, nil))
	require.NoError(t, drained.TrimBefore(2))
	_, err := local(t, b).OpenRing("ring", 1<<20)
	require.NoError(t, err)
	bucket(t, b, "leases")
	records := bucket(t, b, "records")
	for _, key := range []string{"a", "b", "b", "c", "b"} {
		_, err := records.PutString(t.Context(), key, "value of "+key)
		require.NoError(t, err)
	}
	require.NoError(t, records.Delete(t.Context(), "c"))
}

func TestDumpMovesAStoreIntoAClusterAndBack(t *testing.T) {
	t.Parallel()
	from := start(t, Config{Dir: t.TempDir()})
	fill(t, from, 1000<<10)
	data := dump(t, from)
	want := contents(t, data)
	require.Contains(t, want[0], "log-a")
	require.NotContains(t, fmt.Sprint(want), "leases")

	site := newSite(t, "a", "b", "c")
	for _, to := range []*Broker{site.nodes["a"], start(t, Config{Dir: t.TempDir()}), start(t, Config{})} {
		require.ErrorIs(t, to.Load(t.Context(), bytes.NewReader(data[:len(data)*3/4])), ErrBadDump)
		require.NoError(t, to.Load(t.Context(), bytes.NewReader(data)))
		if to.clustered() {
			for node := range site.nodes {
				for stream, last := range from.ReplicaEnds() {
					site.awaitRefill(node, stream, last)
				}
			}
			site.stop("a")
			require.NoError(t, os.RemoveAll(filepath.Join(site.dir, "a")))
			site.start("a")
			site.awaitRefill("a", "log-a", 4)
			to = site.nodes["a"]
		}
		data = dump(t, to)
		require.Equal(t, want, contents(t, data))
		for name, last := range map[string]uint64{"a": 4, "empty": 0, "drained": 1} {
			require.NoError(t, named(t, to, name).Append(last, nil))
		}
	}
}

func TestEveryChangeToADumpIsNoticed(t *testing.T) {
	t.Parallel()
	b := start(t, Config{})
	fill(t, b, 10)
	data := dump(t, b)
	rest := bytes.NewBuffer(append(bytes.Clone(data), "more"...))
	require.NoError(t, CheckDump(rest))
	require.Equal(t, "more", rest.String())
	for i := range data {
		require.ErrorIs(t, CheckDump(bytes.NewReader(data[:i])), ErrBadDump)
		data[i] ^= 4
		require.ErrorIs(t, CheckDump(bytes.NewReader(data)), ErrBadDump)
		data[i] ^= 4
	}
	data[len(dumpMagic)] = 2
	require.ErrorContains(t, b.Load(t.Context(), bytes.NewReader(data)), "it has format 2")
}

func TestDumpBesideWriters(t *testing.T) {
	t.Parallel()
	b := start(t, Config{})
	inbox, log, records := named(t, b, "inbox"), named(t, b, "log-task"), bucket(t, b, "records")
	step := func(n uint64) error {
		_, err := records.Put(t.Context(), strconv.Itoa(int(n%3)), nil)
		for _, s := range []*Stream{inbox, log} {
			if err == nil {
				err = s.Append(n, nil)
			}
		}
		for _, s := range []*Stream{log, inbox} {
			if err == nil {
				err = s.TrimBefore(n + 1)
			}
		}
		return err
	}
	for n := range uint64(3) {
		require.NoError(t, step(n))
	}
	var writer sync.WaitGroup
	writer.Go(func() {
		for n := uint64(3); step(n) == nil; {
			n++
		}
	})
	for range 20 {
		to := start(t, Config{})
		require.NoError(t, to.Load(t.Context(), bytes.NewReader(dump(t, b))))
		_, position, err := named(t, to, "log-task").Bounds()
		require.NoError(t, err)
		_, err = named(t, to, "inbox").Read(position)
		require.NoError(t, err)
		require.EqualValues(t, 3, len(keysOf(t, to, "records")))
		to.Close()
	}
	b.Close()
	writer.Wait()
}

func keysOf(t *testing.T, b *Broker, name string) []string {
	kv, err := local(t, b).js.KeyValue(t.Context(), name)
	require.NoError(t, err)
	keys, err := kv.Keys(t.Context())
	require.NoError(t, err)
	return keys
}

func smallDump(t testing.TB, w io.Writer) {
	out := newDumpWriter(w)
	require.NoError(t, out.entry(kindHead, []byte(`{"Config":{"name":"s"},"First":7,"Last":7}`)))
	require.NoError(t, out.message(dumpMessage{7, 1, "s", nil, []byte("hi")}))
	require.NoError(t, out.foot(7))
	require.NoError(t, out.end())
}

func TestDumpFormatIsFixed(t *testing.T) {
	t.Parallel()
	var data bytes.Buffer
	smallDump(t, &data)
	require.Equal(t, "b6bd3a0d1765ae1a", fmt.Sprintf("%x", sha256.Sum256(data.Bytes()))[:16])
	b := start(t, Config{})
	require.NoError(t, b.Load(t.Context(), &data))
	requireBounds(t, named(t, b, "s"), 7, 7)
}

// FuzzCheckDump gives its entry a right checksum, so that it reaches the parsers.
func FuzzCheckDump(f *testing.F) {
	f.Add(byte(kindMessage), append([]byte{1}, make([]byte, messagePrefixBytes)...))
	f.Add(byte(kindHead), []byte(`{"Config":{"name":"../s"}}`))
	f.Fuzz(func(t *testing.T, kind byte, body []byte) {
		var data bytes.Buffer
		out := newDumpWriter(&data)
		require.NoError(t, out.head(dumpHead{Config: server.StreamConfig{Name: "s", Storage: server.FileStorage}}))
		if kind == kindHead {
			require.NoError(t, out.foot(0))
		}
		require.NoError(t, out.entry(kind, body))
		require.NoError(t, out.foot(0))
		require.NoError(t, out.end())
		if err := CheckDump(&data); err != nil {
			require.ErrorIs(t, err, ErrBadDump)
		}
	})
}
