// Package journal is a node's log. It goes to a writer, and its end is kept in files that outlast a
// restart. Whoever logs never waits for either.
package journal

import (
	"fmt"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/api"
)

const (
	// burstTime is how long after a message its repeats are only counted.
	burstTime = 10 * time.Second
	// maxBursts bounds the messages whose repeats are being counted. Any more are logged each time.
	maxBursts = 256
	// closeTime is how long Close waits for a disk or a writer that is stuck.
	closeTime = 2 * time.Second
)

// Journal is safe for concurrent use.
type Journal struct {
	node    string
	files   files
	disk    *outlet
	outlets []*outlet

	mu     sync.Mutex
	bursts map[message]*burst // Nil once closed.
}

type message struct{ level, pipeline, text string }

type burst struct {
	repeats int
	end     *time.Timer
}

// Open starts a journal with its files in dir. While they cannot be written, it keeps lines in
// memory. echo may be nil.
func Open(dir, node string, echo io.Writer, asJSON bool) *Journal {
	j := &Journal{node: node, files: files{dir: dir}, bursts: map[message]*burst{}}
	j.disk = startOutlet(j.files.append)
	j.outlets = []*outlet{j.disk}
	if echo != nil {
		j.outlets = append(j.outlets, startOutlet(func(line api.LogLine) error {
			_, err := echo.Write(spell(line, asJSON))
			return err
		}))
	}
	return j
}

func spell(line api.LogLine, asJSON bool) []byte {
	if asJSON {
		return append(marshal(line), '\n')
	}
	if line.Pipeline != "" {
		line.Message = line.Pipeline + ": " + line.Message
	}
	return fmt.Appendf(nil, "%s %-5s %s\n", line.Time.Format(time.RFC3339), line.Level, line.Message)
}

// Logger logs from level Info up. The attribute "pipeline" fills [api.LogLine.Pipeline], and others
// are appended to the message.
func (j *Journal) Logger() *slog.Logger { return slog.New(handler{journal: j}) }

func (j *Journal) log(m message) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.bursts == nil {
		return
	}
	if b := j.bursts[m]; b != nil {
		b.repeats++
		return
	}
	if len(j.bursts) < maxBursts {
		j.bursts[m] = &burst{end: time.AfterFunc(burstTime, func() {
			j.mu.Lock()
			defer j.mu.Unlock()
			j.endBurst(m)
		})}
	}
	j.send(m)
}

func (j *Journal) endBurst(m message) {
	b := j.bursts[m]
	if b == nil {
		return
	}
	b.end.Stop()
	delete(j.bursts, m)
	if b.repeats > 1 {
		m.text += fmt.Sprintf(" (%d more times)", b.repeats)
	}
	if b.repeats > 0 {
		j.send(m)
	}
}

func (j *Journal) send(m message) {
	line := api.LogLine{Time: time.Now().UTC(), Level: m.level, Node: j.node, Pipeline: m.pipeline, Message: m.text}
	for _, o := range j.outlets {
		o.add(line)
	}
}

// Tail returns the last lines, oldest first: those of one pipeline or, with "", all.
func (j *Journal) Tail(pipeline string, lines int) []api.LogLine {
	j.disk.writing.Lock()
	all := append(j.files.read(), j.disk.waiting()...)
	j.disk.writing.Unlock()
	all = slices.DeleteFunc(all, func(l api.LogLine) bool { return pipeline != "" && l.Pipeline != pipeline })
	return all[len(all)-min(len(all), max(lines, 0)):]
}

// Close writes what is waiting. Later messages are ignored.
func (j *Journal) Close() {
	j.mu.Lock()
	if j.bursts != nil {
		for m := range j.bursts {
			j.endBurst(m)
		}
		j.bursts = nil
		for _, o := range j.outlets {
			close(o.wake)
		}
	}
	j.mu.Unlock()
	deadline := time.After(closeTime)
	for _, o := range j.outlets {
		select {
		case <-o.done:
		case <-deadline:
			return
		}
	}
}
