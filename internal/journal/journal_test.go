package journal

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/disk/disktest"
)

func messages(lines []api.LogLine) (texts []string) {
	for _, l := range lines {
		texts = append(texts, l.Message)
	}
	return texts
}

func stored(dir string) []string { return messages((&files{dir: dir}).read()) }

func TestLinesAreEchoedAndOutlastARestart(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "log")
		var echo bytes.Buffer
		j := Open(dir, "n1", &echo, false)
		j.Logger().Debug("unseen")
		j.Logger().With("pipeline", "p").WithGroup("task").Warn("stopped", "why", "no disk", "tries", 2)
		j.Close()
		j.Logger().Info("too late")
		j.Close()
		require.Equal(t, "2000-01-01T00:00:00Z warn  p: stopped task.why=\"no disk\" task.tries=2\n", echo.String())

		echo.Reset()
		j = Open(dir, "n1", &echo, true)
		j.Logger().Info("started")
		require.Len(t, j.Tail("", 9), 2)
		require.Equal(t, []string{"started"}, messages(j.Tail("", 1)))
		require.Equal(t, "warn", j.Tail("p", 1)[0].Level)
		require.Empty(t, j.Tail("", -1))
		j.Close()
		require.JSONEq(t, `{"time":"2000-01-01T00:00:00Z","level":"info","node":"n1","message":"started"}`, echo.String())
	})
}

func TestRepeatsAreCounted(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		j := Open(t.TempDir(), "n1", nil, false)
		defer j.Close()
		for range 1000 {
			j.Logger().Error("again")
		}
		time.Sleep(burstTime + time.Second)
		j.Logger().Error("again")
		require.Equal(t, []string{"again", "again (999 more times)", "again"}, messages(j.Tail("", 9)))
	})
}

func TestFloodStaysWithinTwoFiles(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := t.TempDir()
		j := Open(dir, "n1", nil, false)
		for i := range 1500 {
			j.Logger().Info(fmt.Sprint(i, " ", strings.Repeat("x", 5000)))
			synctest.Wait()
		}
		j.Close()
		entries, err := os.ReadDir(dir)
		require.NoError(t, err)
		require.Len(t, entries, 2)
		for _, e := range entries {
			info, err := e.Info()
			require.NoError(t, err)
			require.LessOrEqual(t, info.Size(), int64(maxFileBytes))
		}
		kept := stored(dir)
		require.Greater(t, len(kept), 400)
		for i, text := range kept {
			require.True(t, strings.HasPrefix(text, fmt.Sprint(1500-len(kept)+i, " x")))
		}
	})
}

func TestStuckWriterHoldsUpNobody(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		reader, writer := io.Pipe()
		j := Open(t.TempDir(), "n1", writer, false)
		for i := range maxWaitingLines + 11 {
			j.Logger().Info(fmt.Sprint("line ", i))
			synctest.Wait()
		}
		require.Len(t, j.Tail("", 2*maxWaitingLines), maxWaitingLines+11)
		j.Close()
		go func() {
			<-j.outlets[1].done
			writer.Close()
		}()
		text, err := io.ReadAll(reader)
		require.NoError(t, err)
		lines := strings.Split(string(text), "\n")
		require.Contains(t, lines[1], "10 lines of the log are missing")
		require.Contains(t, lines[2], "line 11")
	})
}

func TestFullDiskLosesNoLine(t *testing.T) {
	disktest.Small(t, 1<<20, func(dir string) {
		synctest.Test(t, func(t *testing.T) {
			j := Open(dir, "n1", nil, false)
			defer j.Close()
			free := disktest.Fill(t, dir, 8<<10)
			var want []string
			for i := range 300 {
				want = append(want, fmt.Sprint("line ", i))
				j.Logger().Info(want[i])
				synctest.Wait()
			}
			require.Less(t, len(stored(dir)), len(want))
			require.Equal(t, want, messages(j.Tail("", 999)))
			free()
			time.Sleep(retryTime)
			synctest.Wait()
			require.Equal(t, want, stored(dir))
		})
	})
}

func TestTornFileCostsOnlyTheTornLine(t *testing.T) {
	dir := t.TempDir()
	log := func(texts ...string) {
		j := Open(dir, "n1", nil, false)
		for _, text := range texts {
			j.Logger().Info(text)
		}
		j.Close()
		<-j.disk.done
	}
	log("first", "second")
	path := filepath.Join(dir, newerName)
	whole, err := os.ReadFile(path)
	require.NoError(t, err)
	for size := bytes.IndexByte(whole, '\n') + 1; size < len(whole)-1; size++ {
		require.NoError(t, os.WriteFile(path, append(bytes.Clone(whole[:size]), make([]byte, size%3)...), 0o600))
		log("third")
		require.Equal(t, []string{"first", "third"}, stored(dir))
	}
	require.NoError(t, os.WriteFile(path, bytes.Replace(whole, []byte("first"), []byte("fixst"), 1), 0o600))
	require.Equal(t, []string{"second"}, stored(dir))
}

func FuzzAnyTextIsOneSafeLine(f *testing.F) {
	for _, text := range []string{"a\nb\r\nc\rd\te", "\x1b[2J\u009b\x00\u202e\u2028", "\xff\xfe", strings.Repeat("é", maxMessageBytes), "1 00000000 {}\n"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		appendIntact(nil, []byte(text))
		o := &outlet{}
		j := &Journal{outlets: []*outlet{o}, bursts: map[message]*burst{}}
		j.Logger().Info(text, "pipeline", text, text+"k", text)
		for m := range j.bursts {
			j.endBurst(m)
		}
		require.Len(t, o.lines, 1)
		line := o.lines[0]
		require.LessOrEqual(t, len(line.Message), maxMessageBytes)
		shown := strings.TrimSuffix(string(spell(line, false)), "\n")
		require.True(t, utf8.ValidString(shown))
		require.False(t, strings.ContainsFunc(shown, unicode.IsControl) || strings.ContainsAny(shown, "\u202e\u2028"), "%q", shown)
		var back api.LogLine
		require.NoError(t, json.Unmarshal(spell(line, true), &back))
		require.Equal(t, line.Message, back.Message)
	})
}
