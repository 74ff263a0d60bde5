package checkpoint

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/broker"
)

const writerDirVariable = "HEADWATER_TEST_LOG_DIR"

func TestMain(m *testing.M) {
	if dir := os.Getenv(writerDirVariable); dir != "" {
		fmt.Fprintln(os.Stderr, writeForever(dir))
		os.Exit(1)
	}
	m.Run()
}

func start(t testing.TB, dir string) *broker.Broker {
	b, err := broker.Start(broker.Config{Site: "a", Dir: dir})
	require.NoError(t, err)
	t.Cleanup(b.Close)
	return b
}

func open(t testing.TB, b *broker.Broker) (*Log, [][]byte) {
	l, records, err := Open(b, "task")
	require.NoError(t, err)
	return l, records
}

func filled(seed uint64, size int) []byte {
	record := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(seed), byte(seed >> 8)}).Read(record)
	return record
}

func TestOpenReturnsTheLastBaseAndWhatFollows(t *testing.T) {
	b := start(t, "")
	var want [][]byte
	for i, size := range []int{5, 0, partBytes, partBytes + 1, 1, 2 * partBytes, partBytes - 1, 0} {
		l, records := open(t, b)
		require.Equal(t, want, records)
		base := i == 3 || i == 6
		if base {
			want = nil
		}
		want = append(want, filled(uint64(i), size))
		require.NoError(t, l.Append(want[len(want)-1], base))
	}
	l, records := open(t, b)
	require.Equal(t, want, records)
	first, last, err := l.stream.Bounds()
	require.NoError(t, err)
	require.Equal(t, last-1, first, "a base purges all before it")
}

func TestTornRecordsAreLeftOut(t *testing.T) {
	for parts := range uint32(3) {
		b := start(t, "")
		l, _ := open(t, b)
		require.NoError(t, l.Append([]byte("base"), true))
		torn := filled(1, 3*partBytes+1)
		for index := range parts + 1 {
			require.NoError(t, l.stream.Append(l.last, partOf(torn, base, index).appendTo(nil, l.last+1)))
			l.last++
		}
		l, records := open(t, b)
		require.Equal(t, [][]byte{[]byte("base")}, records)
		require.NoError(t, l.Append(torn, false))
		_, records = open(t, b)
		require.Equal(t, [][]byte{[]byte("base"), torn}, records)
	}
}

func TestSecondWriterFencesTheFirst(t *testing.T) {
	b := start(t, "")
	old, _ := open(t, b)
	l, _ := open(t, b)
	require.NoError(t, l.Append([]byte("new"), false))
	require.ErrorIs(t, old.Append([]byte("old"), true), ErrFenced)
	_, records := open(t, b)
	require.Equal(t, [][]byte{[]byte("new")}, records)
}

func TestDamageIsAnError(t *testing.T) {
	texts := []string{"the base", "the middle", "the end"}
	for _, victim := range texts {
		for _, crashed := range []bool{false, true} {
			dir := t.TempDir()
			b := start(t, dir)
			l, _ := open(t, b)
			for i, text := range texts {
				require.NoError(t, l.Append([]byte(text), i == 0))
			}
			b.Close()
			blocks := filepath.Join(dir, "jetstream", "$G", "streams", "log-task", "msgs")
			data, err := os.ReadFile(filepath.Join(blocks, "1.blk"))
			require.NoError(t, err)
			data[bytes.Index(data, []byte(victim))] ^= 1
			require.NoError(t, os.WriteFile(filepath.Join(blocks, "1.blk"), data, 0o600))
			if crashed { // Only a clean stop leaves an index.
				require.NoError(t, os.Remove(filepath.Join(blocks, "index.db")))
			}
			_, _, err = Open(start(t, dir), "task")
			require.ErrorIs(t, err, broker.ErrDamaged, "%s, crashed: %v", victim, crashed)
		}
	}
}

// numbered returns record n of the log that is killed.
func numbered(n uint64) (record []byte, base bool) {
	size := 100
	if n%7 == 3 {
		size += partBytes
	}
	return append(binary.LittleEndian.AppendUint64(nil, n), filled(n, size)...), n%5 == 0
}

// complain fails the test that runs the writer, as a kill loses nothing.
func complain(stream, what string) { fmt.Fprintln(os.Stderr, stream, what) }

func writeForever(dir string) error {
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin) // Ends if the test dies first.
		os.Exit(1)
	}()
	fmt.Println(0)
	b, err := broker.Start(broker.Config{Dir: dir, Salvage: complain})
	if err != nil {
		return err
	}
	l, records, err := Open(b, "task")
	for n := countOf(records); err == nil; n++ {
		fmt.Println(n)
		err = l.Append(numbered(n))
	}
	return err
}

// countOf returns how many records had been written, from the number of the last.
func countOf(records [][]byte) uint64 {
	if len(records) == 0 {
		return 0
	}
	return binary.LittleEndian.Uint64(records[len(records)-1]) + 1
}

// killWriter kills a writer some time after its lines'th line, and returns how many records it
// had seen acknowledged.
func killWriter(t *testing.T, dir string, lines int, delay time.Duration) (acknowledged uint64) {
	self, err := os.Executable()
	require.NoError(t, err)
	writer, complaints := exec.Command(self), &bytes.Buffer{}
	writer.Env, writer.Stderr = append(os.Environ(), writerDirVariable+"="+dir), complaints
	_, err = writer.StdinPipe()
	require.NoError(t, err)
	out, err := writer.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, writer.Start())
	for scanner := bufio.NewScanner(out); scanner.Scan(); {
		acknowledged, err = strconv.ParseUint(scanner.Text(), 10, 64)
		require.NoError(t, err)
		if lines--; lines == 0 {
			time.Sleep(delay)
			require.NoError(t, writer.Process.Kill())
		}
	}
	require.Error(t, writer.Wait())
	require.Empty(t, complaints.String())
	return acknowledged
}

func TestKillAtAnyMoment(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 4 {
		dir, acknowledged := t.TempDir(), uint64(0)
		// The first kill falls in the first start, the others in recovery or among the writes.
		for _, lines := range []int{1, 1 + random.IntN(20), 1 + random.IntN(2), 2 + random.IntN(20)} {
			acknowledged = max(acknowledged, killWriter(t, dir, lines, time.Duration(random.IntN(12_000))*time.Microsecond))
		}
		_, records := open(t, start(t, dir))
		count := countOf(records)
		require.Contains(t, []uint64{acknowledged, acknowledged + 1}, count)
		for i, got := range records {
			want, base := numbered(count - uint64(len(records)-i))
			require.Equal(t, want, got)
			require.Equal(t, i == 0, base)
		}
	}
}

func TestFormatIsFixed(t *testing.T) {
	message := partOf([]byte("hi"), base, 0).appendTo(nil, 7)
	require.Equal(t, "0101000000000200000068699cc93c327165c083", hex.EncodeToString(message))
	require.Equal(t, 512<<10, partBytes)
	_, err := parsePart(message, 8)
	require.ErrorContains(t, err, "checksum")
	message[0] = 2
	_, err = parsePart(message, 7)
	require.ErrorContains(t, err, "it has format 2")
}

func FuzzParsePart(f *testing.F) {
	f.Add(partOf([]byte("hi"), base, 0).appendTo(nil, 7), uint64(7))
	f.Add([]byte{1}, uint64(1))
	f.Fuzz(func(t *testing.T, message []byte, seq uint64) {
		if p, err := parsePart(message, seq); err == nil {
			require.Equal(t, message, p.appendTo(nil, seq))
		}
	})
}

func BenchmarkAppend(b *testing.B) {
	for _, c := range []struct {
		size int
		base bool
	}{{200, false}, {200, true}, {16 << 20, true}} {
		b.Run(fmt.Sprintf("bytes=%d/base=%v", c.size, c.base), func(b *testing.B) {
			l, _ := open(b, start(b, b.TempDir()))
			record := filled(1, c.size)
			b.SetBytes(int64(c.size))
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, l.Append(record, c.base))
			}
		})
	}
}
