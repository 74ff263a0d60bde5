package journal

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"

	"github.com/headwater/headwater/internal/api"
)

const (
	// version starts each stored line. A checksum and the line as JSON follow.
	version      = 1
	maxFileBytes = 1 << 20
	newerName    = "node.log"
	olderName    = "node.log.1"
)

// files holds the end of the log. Nothing stays open, so a folder that is mended or emptied is
// simply used again.
type files struct {
	dir   string
	whole bool // The newer file is known to end with a whole line.
}

func (f *files) append(line api.LogLine) error {
	text := marshal(line)
	record := fmt.Appendf(nil, "%s%s\n", stamp(text), text)
	path := filepath.Join(f.dir, newerName)
	info, err := os.Stat(path)
	switch {
	case err != nil:
		err = os.MkdirAll(f.dir, 0o700)
	case info.Size()+int64(len(record)) >= maxFileBytes:
		err = os.Rename(path, filepath.Join(f.dir, olderName))
	case !f.whole && info.Size() > 0:
		record = append([]byte{'\n'}, record...)
	}
	if err != nil {
		return err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	_, err = file.Write(record)
	err = errors.Join(err, file.Close())
	f.whole = err == nil
	return err
}

// read returns all the intact lines that can be read.
func (f *files) read() (lines []api.LogLine) {
	for _, name := range []string{olderName, newerName} {
		file, err := os.Open(filepath.Join(f.dir, name))
		if err != nil {
			continue
		}
		data, _ := io.ReadAll(io.LimitReader(file, maxFileBytes)) // What precedes a fault still counts.
		file.Close()
		lines = appendIntact(lines, data)
	}
	return lines
}

func appendIntact(lines []api.LogLine, data []byte) []api.LogLine {
	for record := range bytes.Lines(data) {
		record, whole := bytes.CutSuffix(record, []byte{'\n'})
		start := bytes.IndexByte(record, '{')
		var line api.LogLine
		if whole && start >= 0 && string(record[:start]) == stamp(record[start:]) && json.Unmarshal(record[start:], &line) == nil {
			lines = append(lines, line)
		}
	}
	return lines
}

func stamp(text []byte) string { return fmt.Sprintf("%d %08x ", version, crc32.ChecksumIEEE(text)) }

func marshal(line api.LogLine) []byte {
	text, _ := json.Marshal(line) // Only a year beyond 9999 fails.
	return text
}
