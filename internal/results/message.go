// Package results keeps the output of a bare SELECT in the hub's store, and lets it and the output
// of other sinks be followed.
package results

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/format"
	"github.com/headwater/headwater/internal/format/jsonl"
	"github.com/headwater/headwater/internal/option"
)

const (
	// KeptBytes is how much of each stream is kept. The oldest rows go.
	KeptBytes = 64 << 20

	// version is the first byte of a message, of a sink's state and of a cursor.
	version = 1
	// maxTextBytes bounds the text in a message, well within what the broker takes.
	maxTextBytes = 256 << 10
)

// A message is the version, two flags and JSON Lines. It holds whole rows, or a piece of one row.
const (
	headerBytes = 2

	continues  = 1 << 0 // The row began in the message before.
	unfinished = 1 << 1 // The row goes on in the next message.
)

// appendMessages cuts whole lines into messages.
func appendMessages(messages [][]byte, text []byte) [][]byte {
	for flags := byte(0); len(text) > 0; {
		piece := text[:min(len(text), maxTextBytes)]
		end := bytes.LastIndexByte(piece, '\n')
		if flags&unfinished != 0 {
			flags, end = continues, bytes.IndexByte(piece, '\n')
		} else {
			flags = 0
		}
		if end < 0 {
			flags |= unfinished
		} else {
			piece = piece[:end+1]
		}
		messages, text = append(messages, append([]byte{version, flags}, piece...)), text[len(piece):]
	}
	return messages
}

func parseMessage(message []byte) (flags byte, text []byte, err error) {
	if len(message) < headerBytes || message[0] != version {
		return 0, nil, fmt.Errorf("a message is not of format %d; use the release that wrote it", version)
	}
	return message[1], message[headerBytes:], nil
}

// splitRows returns the lines of text, which they share, without their endings.
func splitRows(text []byte) (rows []json.RawMessage) {
	for line := range bytes.Lines(text) {
		rows = append(rows, bytes.TrimSuffix(line, []byte{'\n'}))
	}
	return rows
}

// noticeSubject is where a sink says that its stream has grown.
func noticeSubject(stream string) string { return "results." + stream }

func newEncoder(schema batch.Schema, zone *time.Location) format.Encoder {
	return jsonl.Format().NewOutput(schema, zone, option.NewReader(nil, diag.Pos{}, nil))
}
