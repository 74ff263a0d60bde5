package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"iter"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	referenceRows    = 5_000_000
	referenceDevices = 10_000
	// eventGap puts the reference workload in 30 minutes. More rows make more windows.
	eventGap = 30 * time.Minute / referenceRows
	// logRows is the size of each file of a workload that is written as a rotated log is.
	logRows = 4000
	// workloadVersion is in the name of each kept input. It changes whenever the bytes do.
	workloadVersion = 1
)

// spelling is a way of writing the same events in JSON.
type spelling uint8

const (
	compact  spelling = iota
	shuffled          // Each row has its keys in an order of its own.
	spaced            // A space follows each colon and comma, as Python writes it.
	escaped           // Every note has escapes, and so has every fourth device.
)

// variant is one shape of the workload.
type variant struct {
	name     string
	format   string // "json" or "csv".
	files    int    // Rows go to the files in turn, so each covers the whole time. Zero is a log: see logRows.
	devices  int
	spelling spelling
}

func allVariants() []variant {
	return []variant{
		{"json", "json", 1, referenceDevices, compact},
		{"json-two-files", "json", 2, referenceDevices, compact},
		{"csv", "csv", 1, referenceDevices, compact},
		{"csv-two-files", "csv", 2, referenceDevices, compact},
		{"csv-small-files", "csv", 0, referenceDevices, compact},
		{"shuffled-keys", "json", 1, referenceDevices, shuffled},
		{"spaces", "json", 1, referenceDevices, spaced},
		{"escapes", "json", 1, referenceDevices, escaped},
		{"million-devices", "json", 1, 1_000_000, compact},
	}
}

// workload is a variant at some size.
type workload struct {
	variant
	rows int
	// headerless leaves out the CSV header, which Flink cannot read.
	headerless bool
}

func (w workload) fileCount() int {
	if w.files == 0 {
		return (w.rows + logRows - 1) / logRows
	}
	return w.files
}

func (w workload) fileOf(row int) int {
	if w.files == 0 {
		return row / logRows
	}
	return row % w.files
}

type event struct {
	time       time.Time
	device     int
	kind, note string
	centiTemp  int // Hundredths of a degree.
	load       int
}

// events yields the workload's rows, which depend only on its number of rows and of devices.
func (w workload) events() iter.Seq2[int, event] {
	kinds := []string{"pressure", "humidity", "vibration", "voltage", "current", "airflow", "position", "altitude"}
	notes := []string{
		"some short text", "within range", "after a restart", "filter replaced", "battery is getting low",
		"door left open", "routine check", "signal is weak",
	}
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	return func(yield func(int, event) bool) {
		random := rand.New(rand.NewPCG(1, 2))
		for row := range w.rows {
			e := event{
				time:      start.Add((time.Duration(row) * eventGap).Truncate(time.Millisecond)),
				device:    random.IntN(w.devices),
				kind:      kinds[random.IntN(len(kinds))],
				centiTemp: random.IntN(5000) - 500,
				load:      random.IntN(100),
				note:      notes[random.IntN(len(notes))],
			}
			if !yield(row, e) {
				return
			}
		}
	}
}

func (e event) temp() float64 { return float64(e.centiTemp) / 100 }

func (e event) deviceName() string {
	digits := strconv.Itoa(e.device)
	return "device-" + "00000"[min(len(digits), 5):] + digits
}

// cell is one field of a row, as text.
type cell struct {
	key, value string
	quoted     bool
}

func (e event) cells() [6]cell {
	return [...]cell{
		{"ts", e.time.Format("2006-01-02 15:04:05.000"), true},
		{"device", e.deviceName(), true},
		{"kind", e.kind, true},
		{"temp", strconv.FormatFloat(e.temp(), 'f', -1, 64), false},
		{"load", strconv.Itoa(e.load), false},
		{"note", e.note, true},
	}
}

func appendCSV(dst []byte, e event) []byte {
	for _, c := range e.cells() {
		dst = append(append(dst, c.value...), ',')
	}
	return append(dst[:len(dst)-1], '\n')
}

func appendJSON(dst []byte, e event, how spelling, random *rand.Rand) []byte {
	cells, space := e.cells(), ""
	switch how {
	case shuffled:
		random.Shuffle(len(cells), func(i, j int) { cells[i], cells[j] = cells[j], cells[i] })
	case spaced:
		space = " "
	case escaped:
		cells[5].value = `\"` + cells[5].value + `\"\n\u00b0C\\`
		if random.IntN(4) == 0 {
			cells[1].value = strings.Replace(cells[1].value, "-", `\u002d`, 1)
		}
	}
	dst = append(dst, '{')
	for i, c := range cells {
		if i > 0 {
			dst = append(append(dst, ','), space...)
		}
		quote := ""
		if c.quoted {
			quote = `"`
		}
		for _, text := range []string{`"`, c.key, `":`, space, quote, c.value, quote} {
			dst = append(dst, text...)
		}
	}
	return append(dst, "}\n"...)
}

// write spreads the workload over outs, one for each of its files.
func (w workload) write(outs []io.Writer) error {
	buffers := make([]*bufio.Writer, len(outs))
	for i, out := range outs {
		buffers[i] = bufio.NewWriterSize(out, max(256<<10/len(outs), 4<<10))
		if w.format == "csv" && !w.headerless {
			buffers[i].WriteString("ts,device,kind,temp,load,note\n") //nolint:errcheck // Flush reports it.
		}
	}
	random := rand.New(rand.NewPCG(3, 4))
	var line []byte
	for row, e := range w.events() {
		if w.format == "csv" {
			line = appendCSV(line[:0], e)
		} else {
			line = appendJSON(line[:0], e, w.spelling, random)
		}
		if _, err := buffers[w.fileOf(row)].Write(line); err != nil {
			return err
		}
	}
	var err error
	for _, buffer := range buffers {
		err = errors.Join(err, buffer.Flush())
	}
	return err
}

// input returns the folder that holds the workload's files, generating it unless it is there. It
// reads them through, so that they are in the page cache.
func (w workload) input(work string) (string, error) {
	name := fmt.Sprintf("%s-%d-v%d", w.name, w.rows, workloadVersion)
	if w.headerless {
		name += "-headerless"
	}
	dir := filepath.Join(work, "input", name)
	if _, err := os.Stat(dir); err != nil {
		progress("generating %s", name)
		if err := w.generate(dir); err != nil {
			return "", fmt.Errorf("cannot generate %s: %w", dir, err)
		}
	}
	for i := range w.fileCount() {
		file, err := os.Open(w.path(dir, i))
		if err != nil {
			return "", fmt.Errorf("%w; remove %s to have it generated again", err, dir)
		}
		_, err = io.Copy(io.Discard, file)
		if err := errors.Join(err, file.Close()); err != nil {
			return "", err
		}
	}
	return dir, nil
}

func (w workload) path(dir string, file int) string {
	return filepath.Join(dir, fmt.Sprintf("events-%d.%s", file, w.format))
}

// generate renames the folder into place when it is complete. It syncs the files, so that the disk
// is not still busy with them during a measurement.
func (w workload) generate(dir string) error {
	partial := dir + ".partial"
	if err := os.MkdirAll(partial, 0o777); err != nil {
		return err
	}
	var outs []io.Writer
	for i := range w.fileCount() {
		file, err := os.Create(w.path(partial, i))
		if err != nil {
			return err
		}
		defer file.Close()
		outs = append(outs, file)
	}
	err := w.write(outs)
	for _, out := range outs {
		file := out.(*os.File)
		err = errors.Join(err, file.Sync(), file.Close())
	}
	if err != nil {
		return err
	}
	return os.Rename(partial, dir)
}
