package broker

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

func testSeed() uint64 {
	seed, _ := strconv.ParseUint(os.Getenv("RAPID_SEED"), 10, 64)
	return seed
}

type losses struct {
	mu    sync.Mutex
	lines []string
}

func (l *losses) add(stream, what string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lines = append(l.lines, stream+": "+what)
}

func (l *losses) take() (lines []string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	lines, l.lines = l.lines, nil
	return lines
}

// harm changes the bytes of a file from at on, or with nil deletes it.
type harm struct {
	name   string
	change func(data []byte, at int) []byte
}

var harms = []harm{
	{"truncated", func(data []byte, at int) []byte { return data[:at] }},
	{"flipped", func(data []byte, at int) []byte { data[at] ^= 1 << (at % 8); return data }},
	{"zeroed in part", func(data []byte, at int) []byte { clear(data[at:min(at+100, len(data))]); return data }},
	{"zeroed", func(data []byte, _ int) []byte { clear(data); return data }},
	{"emptied", func(data []byte, _ int) []byte { return data[:0] }},
	{"deleted", nil},
}

func (h harm) apply(t *testing.T, path string, random *rand.Rand) {
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	if h.change == nil {
		require.NoError(t, os.Remove(path))
	} else if len(data) > 0 {
		require.NoError(t, os.WriteFile(path, h.change(data, random.IntN(len(data))), 0o600))
	}
}

func filesUnder(t *testing.T, dir string) (paths []string) {
	require.NoError(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			paths = append(paths, path)
		}
		return err
	}))
	return paths
}

// crash makes a store that was stopped look as if it had been killed.
func crash(t *testing.T, dir string) {
	for _, path := range filesUnder(t, dir) {
		if name := filepath.Base(path); name == inventoryFile || name == indexFile {
			require.NoError(t, os.Remove(path))
		}
	}
}

// toldLost returns the messages that the sentences name.
func toldLost(lines []string) map[uint64]bool {
	lost := map[uint64]bool{}
	for _, match := range regexp.MustCompile(`(\d+)(?: to (\d+))?`).FindAllStringSubmatch(strings.Join(lines, " "), -1) {
		first, _ := strconv.ParseUint(match[1], 10, 64)
		last, _ := strconv.ParseUint(match[2], 10, 64)
		for seq := first; seq <= max(first, last); seq++ {
			lost[seq] = true
		}
	}
	return lost
}

func payload(seq uint64) []byte { return fmt.Appendf(nil, "<%d%s>", seq, strings.Repeat(".", 2500)) }

// smallBlocks makes a stream with 30 messages in three blocks, trimmed to 4.
func smallBlocks(t *testing.T) (dir string) {
	dir = t.TempDir()
	b := start(t, Config{Dir: dir, Salvage: func(string, string) { t.Error("a new store has lost nothing") }})
	_, err := local(t, b).OpenRing("s", 120_000) // A limit is the only way to choose the size of blocks.
	require.NoError(t, err)
	s := named(t, b, "s")
	require.NoError(t, s.marks.first.set(1))
	for after := range uint64(30) {
		require.NoError(t, s.Append(after, payload(after+1)))
	}
	require.NoError(t, s.TrimBefore(4))
	b.Close()
	require.FileExists(t, blockPath(filepath.Join(b.streamsDir(), "s"), 3))
	return dir
}

func TestSalvageOfEveryFile(t *testing.T) {
	t.Parallel()
	original, random := smallBlocks(t), rand.New(rand.NewPCG(testSeed(), 1))
	for _, path := range filesUnder(t, original) {
		for _, h := range harms {
			for _, crashed := range []bool{false, true} {
				name := strings.TrimPrefix(path, original)
				t.Run(fmt.Sprint(filepath.Base(name), " ", h.name, " crashed=", crashed), func(t *testing.T) {
					dir := t.TempDir()
					require.NoError(t, os.CopyFS(dir, os.DirFS(original)))
					h.apply(t, dir+name, random)
					if crashed {
						crash(t, dir)
					}
					checkSalvage(t, dir)
				})
			}
		}
	}
}

func checkSalvage(t *testing.T, dir string) {
	var onDisk []byte
	for _, path := range filesUnder(t, dir) {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		onDisk = append(onDisk, data...)
	}
	var told losses
	b := start(t, Config{Dir: dir, Salvage: told.add})
	lost := toldLost(told.take())
	names, err := local(t, b).Streams(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{"s"}, names)
	s, spoiled := named(t, b, "s"), 0
	for seq := uint64(4); seq <= 30; seq++ {
		data, err := s.Read(seq)
		require.Equal(t, lost[seq], errors.Is(err, ErrMissing), "message %d: %v", seq, err)
		if !lost[seq] {
			require.Equal(t, payload(seq), data)
		} else if bytes.Contains(onDisk, payload(seq)) {
			spoiled++
		}
		delete(lost, seq)
	}
	require.Empty(t, lost, "what was trimmed is not lost")
	require.LessOrEqual(t, spoiled, 1, "only the message whose framing was hit goes with intact data")
	_, last, err := s.Bounds()
	require.NoError(t, err)
	require.Equal(t, last < 30, s.Cut())
	require.NoError(t, s.Append(last, nil))
	b.Close()

	s = named(t, start(t, Config{Dir: dir, Salvage: told.add}), "s")
	require.Empty(t, told.take(), "a loss is told once")
	require.False(t, s.Cut())
	require.NoError(t, s.Append(last+1, nil))
}

func TestATornWriteIsNoLoss(t *testing.T) {
	t.Parallel()
	original := smallBlocks(t)
	crash(t, original)
	for _, size := range []int{1, recordPrefixBytes, 1000} {
		dir := t.TempDir()
		require.NoError(t, os.CopyFS(dir, os.DirFS(original)))
		path := blockPath(filepath.Join(dir, "jetstream", "$G", "streams", "s"), 3)
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, append(data, data[:size]...), 0o600))
		var told losses
		s := named(t, start(t, Config{Dir: dir, Salvage: told.add}), "s")
		require.Empty(t, told.take())
		require.NoError(t, s.Append(30, nil))
	}
}

func TestSalvageOfABucketAndOfAWholeFolder(t *testing.T) {
	t.Parallel()
	var told losses
	c := Config{Dir: t.TempDir(), Salvage: told.add}
	b := start(t, c)
	kv := bucket(t, b, "records")
	for _, key := range []string{"a", "a", "b", "c", "a"} {
		_, err := kv.PutString(t.Context(), key, "value of "+key)
		require.NoError(t, err)
	}
	appendNumbers(t, named(t, b, "gone"), 1, 3)
	appendNumbers(t, named(t, b, "deleted"), 1, 3)
	require.NoError(t, local(t, b).DeleteStream(t.Context(), "deleted"))
	ring, err := local(t, b).OpenRing("ring", 10_000)
	require.NoError(t, err)
	for after := range uint64(30) {
		require.NoError(t, ring.Append(after, payload(after)))
	}
	b.Close()

	require.NoError(t, os.RemoveAll(filepath.Join(b.streamsDir(), "gone")))
	path := blockPath(filepath.Join(b.streamsDir(), "KV_records"), 1)
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(path, bytes.Replace(data, []byte("value of b"), []byte("value of x"), 1), 0o600))
	b = start(t, c)
	require.Equal(t, []string{
		"KV_records: damage on disk has destroyed revision 3, so a key last written there is missing or has an older value",
		"gone: damage on disk has destroyed messages 1 to 3",
	}, told.take())
	require.Equal(t, []string{"a", "c"}, keysOf(t, b, "records"))
	appendNumbers(t, named(t, b, "gone"), 1, 1)
}

func TestABucketsLossIsKnownAfterACrash(t *testing.T) {
	t.Parallel()
	b := start(t, Config{Dir: t.TempDir()}) // Without Salvage, Close records nothing.
	revision, err := bucket(t, b, "records").PutString(t.Context(), "a", "")
	require.NoError(t, err)
	local(t, b).Reached("KV_records", revision)
	b.Close()
	require.NoError(t, os.Truncate(blockPath(filepath.Join(b.streamsDir(), "KV_records"), 1), 0))
	require.NoError(t, os.WriteFile(filepath.Join(b.streamsDir(), "stray"), nil, 0o600))
	var told losses
	start(t, Config{Dir: b.storeDir, Salvage: told.add})
	require.Equal(t, map[uint64]bool{1: true}, toldLost(told.take()))
}

func FuzzParseBlock(f *testing.F) {
	dir := f.TempDir()
	b := start(f, Config{Dir: dir})
	appendNumbers(f, named(f, b, "s"), 1, 2)
	b.Close()
	data, err := os.ReadFile(blockPath(filepath.Join(b.streamsDir(), "s"), 1))
	require.NoError(f, err)
	f.Add(data)
	f.Fuzz(func(t *testing.T, data []byte) {
		block := parseBlock(data, keyedHash("s-1"))
		kept := joinRecords(block.records)
		require.Equal(t, len(block.breaks) == 0, bytes.Equal(kept, data))
		require.Empty(t, parseBlock(kept, keyedHash("s-1")).breaks)
		isPeerState(data)
	})
}
