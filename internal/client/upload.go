package client

import (
	"bytes"
	"context"
	"errors"
	"os"
	"strconv"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/program"
)

// Upload sends the chunks of a binary that the hub lacks, and returns their size as they travelled.
// progress hears of the hub's answer to each.
func (c *Client) Upload(ctx context.Context, b program.Binary, progress func(api.Upload)) (sent int64, err error) {
	file, err := os.Open(b.Path)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	for chunk, id := 0, b.ID(); chunk < b.Chunks(); {
		data, err := b.Pack(file, chunk)
		if err != nil {
			return sent, err
		}
		r, err := newRequest(api.RouteUpload, []string{id, strconv.Itoa(chunk)}, nil)
		if err != nil {
			return sent, err
		}
		var held api.Upload
		r.body, r.size, r.contentType = bytes.NewReader(data), int64(len(data)), "application/octet-stream"
		r.repeatable, r.read = true, readJSON(&held)
		if err := c.call(ctx, r); err != nil {
			return sent, err
		}
		if held.Stored <= chunk {
			return sent, errors.New("the hub has lost chunks of the binary that it had stored; see its log, and submit again")
		}
		if chunk > 0 {
			sent += r.size
		}
		chunk = held.Stored
		progress(held)
	}
	return sent, nil
}
