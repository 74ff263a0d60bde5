package filesystem

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/format"
)

// decodeWhole is the naive twin of a split: it hands the format all of the text at once.
func decodeWhole(t require.TestingT, name, text string) []string {
	table := tableIn("")
	input := chooseFormat(table, name)[0].NewInput(testColumns(), table.Options)
	layout, length, err := input.Begin(name, []byte(text))
	require.NoError(t, err)
	rows := format.NewRows(testSchema())
	layout.Decode(rows, []byte(text[length:]))
	rows.Origin.Split, rows.Origin.FirstLine = name, 1+int64(strings.Count(text[:length], "\n"))
	return describe(rows)
}

func drawText(t *rapid.T) (name, text string) {
	name, text = "a.jsonl", ""
	records := []string{`{"id":1,"note":"a"}`, `{"note":"` + strings.Repeat("long ", 40) + `","id":2}`, `{"id":"x"}`, `{"id":`, "", " "}
	if rapid.Bool().Draw(t, "csv") {
		name, text = "a.csv", rapid.SampledFrom([]string{"", "\n", "\r\n\n"}).Draw(t, "blank")+"id,note\n"
		records = []string{"1,a", "2,\"two\nlines\"", `3,"a ""b"" c"`, "x,y", "4", `5,"open`, `6,shut"`, ""}
	}
	text = rapid.SampledFrom([]string{"", "\ufeff"}).Draw(t, "mark") + text
	ending := rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "ending")
	text += strings.Join(rapid.SliceOfN(rapid.SampledFrom(records), 0, 30).Draw(t, "records"), ending)
	return name, text + rapid.SampledFrom([]string{"", ending}).Draw(t, "last")
}

func TestAnyBlockSizeAndRestartGiveTheSameRecords(t *testing.T) {
	dir := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		name, text := drawText(t)
		split := rapid.IntRange(0, len(text)).Draw(t, "member")
		data := pack(t, compression(rapid.IntRange(0, 2).Draw(t, "compression")), text[:split], text[split:])
		put(t, dir, name, data)

		var got []string
		var position []byte
		for ended := false; !ended; {
			table := tableIn(dir, "path", name)
			table.BlockBytes = rapid.SampledFrom([]int{0, 1, 2, 7, 20, 64, 300}).Draw(t, "block")
			r := openOne(t, table)
			if position != nil {
				require.NoError(t, r.Resume(position))
			}
			for range rapid.IntRange(1, 10).Draw(t, "reads") {
				lines, err := r.next(t.Context())
				if ended = errors.Is(err, io.EOF); ended {
					break
				}
				require.NoError(t, err)
				require.LessOrEqual(t, r.last.Done, r.Size())
				got, position = append(got, lines...), r.last.Position
			}
			require.NoError(t, r.Close())
		}
		require.Equal(t, decodeWhole(t, name, text), got)
	})
}

func TestAnyTrickleOnAPipeGivesTheSameRecords(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		name, text := drawText(t)
		table := tableIn("", "path", "-", "format", strings.TrimSuffix(filepath.Ext(name)[1:], "l"))
		table.BlockBytes = rapid.SampledFrom([]int{0, 1, 20}).Draw(t, "block")
		table.Stdin = bytes.NewReader(pack(t, compression(rapid.IntRange(0, 2).Draw(t, "compression")), text))
		if rapid.Bool().Draw(t, "bytewise") {
			table.Stdin = iotest.OneByteReader(table.Stdin)
		}
		var got []string
		for _, line := range openOne(t, table).mustRest(t) {
			got = append(got, name+strings.TrimPrefix(line, "stdin"))
		}
		require.Equal(t, decodeWhole(t, name, text), got)
	})
}

func TestSmallestBlocksHoldOneRecord(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, "a.jsonl", []byte(jsonRows(10, 20)))
	table := tableIn(dir, "path", "a.jsonl")
	table.BlockBytes = 1
	r := openOne(t, table)
	defer r.Close()
	for id := 10; id < 20; id++ {
		lines, err := r.next(t.Context())
		require.NoError(t, err)
		require.Equal(t, []string{fmt.Sprintf(`a.jsonl:%d %d "n"`, id-9, id)}, lines)
	}
	require.Equal(t, r.Size(), r.last.Done)
}

func TestOverlongLines(t *testing.T) {
	t.Parallel()
	line := func(prefix, suffix string, length int) string {
		return prefix + strings.Repeat("x", length-len(prefix)-len(suffix)) + suffix
	}
	const limit, reason = format.MaxRecordBytes, ": the line is longer than the limit of 16 MiB"
	for name, c := range map[string]struct {
		text string
		want []string
	}{
		"first.jsonl": {
			line(`{"note":"`, `"}`, limit+200_000) + "\n" + jsonRows(1, 2),
			[]string{`first.jsonl:1 bad "{\"note\":\"xxx"` + reason, `first.jsonl:2 1 "n"`},
		},
		"edge.csv": {
			"id,note\n" + line("1,", "", limit) + "\n\n" + line("2,", "", limit+1) + "\n3,c\n",
			[]string{`edge.csv:2 1 "xxxxxxxxxxxx"`, `edge.csv:4 bad "2,xxxxxxxxxx"` + reason, `edge.csv:5 3 "c"`},
		},
	} {
		dir := t.TempDir()
		put(t, dir, name, []byte(c.text))
		table := tableIn(dir, "path", name)
		require.Equal(t, c.want, openOne(t, table).mustRest(t))

		table.BlockBytes = 1
		small := openOne(t, table)
		var got []string
		for !strings.HasSuffix(strings.Join(got, ""), reason) {
			lines, err := small.next(t.Context())
			require.NoError(t, err)
			got = append(got, lines...)
		}
		require.NoError(t, small.Close())
		resumed := openOne(t, table) // Inside the long line.
		require.NoError(t, resumed.Resume(small.last.Position))
		require.Equal(t, c.want, append(got, resumed.mustRest(t)...))
	}
}

func TestEndlessLineOnAPipeIsRejectedAtOnce(t *testing.T) {
	table := tableIn("", "path", "-", "format", "csv")
	table.Stdin = io.MultiReader(strings.NewReader("id,note\n"), endlessLine{})
	r := openOne(t, table)
	defer r.Close()
	lines, err := r.next(t.Context())
	require.NoError(t, err)
	require.Equal(t, []string{`stdin:2 bad "xxxxxxxxxxxx": the line is longer than the limit of 16 MiB`}, lines)
}

type endlessLine struct{}

func (endlessLine) Read(p []byte) (int, error) {
	return copy(p, bytes.Repeat([]byte("x"), len(p))), nil
}

func TestOverlongHeaderIsRefused(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, "a.csv", append([]byte("id,note,"), bytes.Repeat([]byte("x"), format.MaxRecordBytes)...))
	_, err := sourceOf(t, tableIn(dir, "path", "a.csv")).Open()
	require.ErrorContains(t, err, "a.csv:1: the header is over the limit of 16 MiB")
}

func TestDamagedFileDeliversItsWholeRecordsFirst(t *testing.T) {
	dir := t.TempDir()
	for _, kind := range []compression{gzipped, zstandard} {
		sound, more := pack(t, kind, jsonRows(0, 3)+`{"id":3`), pack(t, kind, "}\n")
		for problem, data := range map[string][]byte{
			"is cut short": slices.Concat(sound, more[:6]),
			"is damaged":   slices.Concat(sound, []byte("this is neither gzip nor zstd")),
		} {
			put(t, dir, "a.jsonl", data)
			for _, blockBytes := range []int{0, 1} {
				table := tableIn(dir, "path", "a.jsonl")
				table.BlockBytes = blockBytes
				lines, err := openOne(t, table).rest()
				require.Len(t, lines, 3)
				require.ErrorContains(t, err, "a.jsonl:4: the compressed data "+problem)
				require.NotErrorIs(t, err, io.EOF)
			}
		}
	}
}

func TestNoTruncationPassesForAnEnd(t *testing.T) {
	dir := t.TempDir()
	for _, kind := range []compression{gzipped, zstandard} {
		data := pack(t, kind, jsonRows(0, 3))
		for length := 4; length < len(data); length++ {
			put(t, dir, "a.jsonl", data[:length])
			source := sourceOf(t, tableIn(dir, "path", "a.jsonl"))
			splits, err := source.Open()
			if err == nil {
				_, err = (&reading{Split: splits[0], block: source.NewBlock()}).rest()
			}
			require.ErrorContains(t, err, "cut short", "kind %d, %d of %d bytes", kind, length, len(data))
		}
	}
}

func TestResumeChecksTheFile(t *testing.T) {
	dir := t.TempDir()
	original := jsonRows(0, 1000)
	put(t, dir, "a.jsonl", []byte(original))
	r := openOne(t, tableIn(dir, "path", "a.jsonl"))
	r.mustRest(t)
	position := r.last.Position

	resume := func(text string, position []byte) (*reading, error) {
		put(t, dir, "a.jsonl", []byte(text))
		r := openOne(t, tableIn(dir, "path", "a.jsonl"))
		return r, r.Resume(position)
	}
	_, err := resume(jsonRows(0, 999), position)
	require.ErrorContains(t, err, "cannot resume reading a.jsonl: it has shrunk")
	_, err = resume(jsonRows(1, 1002), position)
	require.ErrorContains(t, err, "it has been replaced")
	_, err = resume(original, append([]byte{2}, position[1:]...))
	require.ErrorContains(t, err, "the checkpoint has format 2")
	r, err = resume(original+jsonRows(7, 8), position)
	require.NoError(t, err)
	require.Equal(t, []string{`a.jsonl:1001 7 "n"`}, r.mustRest(t))
}

func TestPositionFormatIsPinned(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, "a.csv", []byte("id,note\n1,a\n"))
	r := openOne(t, tableIn(dir, "path", "a.csv"))
	r.mustRest(t)
	require.Equal(t, "01 0c 03 0c 0c fb bf d6 4b 00", fmt.Sprintf("% x", r.last.Position))
}

func FuzzDecodeNumbers(f *testing.F) {
	f.Add([]byte{storedVersion, 1, 0x80, 1})
	f.Add([]byte{storedVersion, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 1, 0})
	f.Fuzz(func(t *testing.T, data []byte) {
		var first, again [2]int64
		if decodeNumbers(data, &first[0], &first[1]) != nil {
			return
		}
		require.GreaterOrEqual(t, min(first[0], first[1]), int64(0))
		require.NoError(t, decodeNumbers(encodeNumbers(&first[0], &first[1]), &again[0], &again[1]))
		require.Equal(t, first, again)
	})
}

func TestFileThatChangesUnderARunIsAnError(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "a.jsonl")
	put(t, dir, "a.jsonl", []byte(jsonRows(0, 10)))
	r := openOne(t, tableIn(dir, "path", "a.jsonl"))
	require.NoError(t, os.Truncate(path, 30))
	lines, err := r.rest()
	require.Len(t, lines, 1)
	require.ErrorContains(t, err, "a.jsonl:2: the file shrank")

	r = openOne(t, tableIn(dir, "path", "a.jsonl"))
	put(t, dir, "new", []byte(jsonRows(0, 10)))
	require.NoError(t, os.Rename(filepath.Join(dir, "new"), path))
	_, err = r.rest()
	require.ErrorContains(t, err, "a.jsonl:1: the file was replaced")
}

func TestOpenChecksEveryHeader(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, "in/a.csv", []byte("id,note\n1,a\n"))
	put(t, dir, "in/b.csv.gz", pack(t, gzipped, "id,nite\n1,a\n"))
	_, err := sourceOf(t, tableIn(dir, "path", "in", "format", "csv")).Open()
	require.ErrorAs(t, err, new(*diag.Error))
	require.ErrorContains(t, err, "in/b.csv.gz:1:")
}

func TestManyFilesHoldNoDescriptorBetweenReads(t *testing.T) {
	dir := t.TempDir()
	for i := range maxOpenFiles + 1 {
		put(t, dir, fmt.Sprintf("in/%02d", i), pack(t, compression(i%3), jsonRows(0, 20)))
	}
	table := tableIn(dir, "path", "in", "format", "json")
	table.BlockBytes = 100
	waiting := openAll(t, table)
	got := map[string][]string{}
	for ; len(waiting) > 0; waiting = waiting[1:] {
		r := waiting[0]
		lines, err := r.next(t.Context())
		require.Nil(t, r.Split.(*split).file.open)
		if errors.Is(err, io.EOF) {
			require.Equal(t, r.Size(), r.last.Done)
			require.Len(t, got[r.Name()], 20)
			require.Equal(t, r.Name()+`:20 19 "n"`, got[r.Name()][19])
			continue
		}
		require.NoError(t, err)
		got[r.Name()], waiting = append(got[r.Name()], lines...), append(waiting, r)
	}
	require.Len(t, got, maxOpenFiles+1)
}

func TestRedirectedFileIsFiniteAndResumes(t *testing.T) {
	dir := t.TempDir()
	put(t, dir, "a", []byte("read by the shell\n"+jsonRows(0, 2)))
	file, err := os.Open(filepath.Join(dir, "a"))
	require.NoError(t, err)
	defer file.Close()
	_, err = file.Seek(int64(len("read by the shell\n")), io.SeekStart)
	require.NoError(t, err)

	table := tableIn(dir, "path", "/dev/stdin", "format", "json")
	table.Stdin, table.BlockBytes = file, 1
	require.False(t, sourceOf(t, table).Live())
	first, second := openOne(t, table), openOne(t, table)
	_, err = first.next(t.Context())
	require.NoError(t, err)
	require.NoError(t, second.Resume(first.last.Position))
	require.Equal(t, []string{`stdin:2 1 "n"`}, second.mustRest(t))
}

// BenchmarkRead measures the serial part of a source: all but decoding.
func BenchmarkRead(b *testing.B) {
	for kind, name := range []string{"plain", "gzip", "zstd"} {
		b.Run(name, func(b *testing.B) {
			dir, text := b.TempDir(), jsonRows(0, 1_000_000)
			put(b, dir, "a.jsonl", pack(b, compression(kind), text))
			b.SetBytes(int64(len(text)))
			b.ReportAllocs()
			for b.Loop() {
				r := openOne(b, tableIn(dir, "path", "a.jsonl"))
				var err error
				for err == nil {
					_, err = r.Read(b.Context(), r.block)
				}
				require.ErrorIs(b, err, io.EOF)
			}
		})
	}
}
