package transport

import (
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/link"
)

const (
	// releaseInterval is the longest that a release is held back to be merged with later ones.
	releaseInterval = time.Second
	// A release goes at once when 1/urgentShare of the smaller box has been read since the last.
	urgentShare = 4
	// overdraftBytes is how far past its limit an inbox goes to finish a frame: enough for the
	// largest, after one that its sender has left unfinished.
	overdraftBytes = 2 * MaxFrameBytes / partBytes * (partBytes + messageOverheadBytes)
)

var (
	errOutOfStep = errors.New("out of step")
	errFull      = errors.New("the inbox is full")
)

// desk faces an inbox's sender, which it does not trust. It stores messages, answers hellos, trims
// the inbox and announces releases.
type desk struct {
	inbox       *Inbox
	port        *link.Port
	limit       uint64
	senderLimit uint64 // 0 until a hello has come.
	reported    place  // What is released, as far as the sender has been told.
	trimmer     trimmer

	end      place // Of all that is taken, but with no position.
	taken    []message
	requests []*nats.Msg // Those of taken, which are answered once they are stored.
	takenAt  uint64      // The offset before taken.
}

// findEnd reads where the stream ends, and returns its first record.
func (d *desk) findEnd() (first uint64, err error) {
	first, last, err := d.inbox.stream.Bounds()
	first, d.end = max(first, 1), place{offset: d.reported.offset}
	for seq := last; err == nil && seq >= first; seq-- {
		var entries []entry
		if entries, err = loadRecord(d.inbox.stream, seq); err == nil {
			d.end = entries[len(entries)-1].place
			break
		} else if d.inbox.stream.skips(err) {
			err = nil
		}
	}
	if err == nil {
		d.setStored(last)
	}
	return min(first, last+1), err
}

func (d *desk) setStored(seq uint64) {
	d.takenAt = d.end.offset
	d.inbox.stored.Store(seq)
	d.inbox.arrived.signal()
}

func (d *desk) run() (err error) {
	var due <-chan time.Time
	for err == nil {
		select {
		case request := <-d.port.Requests():
			if err = d.serve(request); err == nil && d.ripe() {
				err = d.store()
			}
		case <-d.inbox.releasing:
			if d.urgent() {
				err = d.announce()
			} else if due == nil {
				due = time.After(releaseInterval)
			}
		case <-d.inbox.broken:
			err = d.startOver()
		case <-due:
			due, err = nil, d.announce()
		case <-d.inbox.life.ctx.Done():
			return d.announce()
		}
	}
	return err
}

func (d *desk) serve(request *nats.Msg) error {
	if link.Displaces(request) {
		return errors.New("the inbox has been opened again elsewhere")
	}
	if len(request.Data) > 0 && request.Data[0] == requestHello {
		if err := d.store(); err != nil {
			return err
		}
		status, err := d.status(request.Data[1:])
		d.port.Reply(request, status, err)
	} else if err := d.take(request.Data); err != nil {
		d.port.Reply(request, nil, err)
	} else {
		d.requests = append(d.requests, request)
	}
	return nil
}

func (d *desk) status(encoded []byte) ([]byte, error) {
	hello, err := parseControl(encoded)
	if err != nil {
		return nil, fmt.Errorf("cannot read the sender's hello: %w", err)
	}
	d.senderLimit = hello.limit
	status := d.release()
	status.full, status.limit, status.last, status.lastSum = d.full(), d.limit, d.end.sender.seq, uint64(d.end.sender.sum)
	return status.encode(), nil
}

func (d *desk) release() control {
	return control{released: d.reported.sender.seq, releasedSum: uint64(d.reported.sender.sum)}
}

// full reports whether there is no room. A frame that starts below the limit is taken whole.
func (d *desk) full() bool {
	held := d.end.offset - d.reported.offset
	return held >= d.limit && (!d.end.sender.more || held-d.limit >= overdraftBytes)
}

func (d *desk) take(request []byte) error {
	if len(request) == 0 || request[0] > requestRestart {
		return errMalformed
	}
	m, err := parseMessage(request[1:])
	switch {
	case err != nil:
		return err
	case !m.follows(d.end.sender) && (request[0] != requestRestart || !m.first):
		return errOutOfStep
	case d.full():
		return errFull
	}
	d.add(m)
	return nil
}

func (d *desk) add(m message) {
	d.taken, d.end = append(d.taken, m), place{offset: d.end.offset + cost(m.data), sender: m.point}
}

// startOver makes the sender send again all that it holds.
func (d *desk) startOver() error {
	defer d.port.Notify(nil)
	for void := voidMessage(); ; {
		d.add(void)
		if err := d.store(); err != nil || d.end.sender == void.point {
			return err
		}
	}
}

// ripe reports whether what is taken should wait for no more.
func (d *desk) ripe() bool {
	return len(d.port.Requests()) == 0 || len(d.taken) == maxRecordMessages || d.end.offset-d.takenAt >= fullRecordBytes
}

// store makes what is taken durable, and only then acknowledges it.
func (d *desk) store() error {
	if len(d.taken) == 0 {
		return nil
	}
	last := d.inbox.stored.Load()
	err := d.inbox.stream.Append(last, encodeRecord(d.takenAt, d.taken))
	if err == nil {
		d.setStored(last + 1)
	}
	for _, request := range d.requests {
		if err == nil {
			d.port.Reply(request, nil, nil)
		} else {
			d.port.Reply(request, nil, errOutOfStep) // What is wrong with the hub is not for the site to know.
		}
	}
	d.taken, d.requests = nil, nil
	if !errors.Is(err, broker.ErrConflict) {
		return err
	}
	// The inbox's last owner has stored something as it was displaced.
	if _, err := d.findEnd(); err != nil || d.inbox.stored.Load() > last {
		return err
	}
	return err // The stream has shrunk, so it must be opened again.
}

func (d *desk) urgent() bool {
	limit := d.limit
	if d.senderLimit > 0 {
		limit = min(limit, d.senderLimit)
	}
	_, readOffset := d.inbox.progress()
	return readOffset >= d.reported.offset+limit/urgentShare
}

// announce trims before it speaks, so the room that the sender hears of is there.
func (d *desk) announce() error {
	released, _ := d.inbox.progress()
	if released <= d.reported.position {
		return nil
	}
	entries, err := loadFrom(d.inbox.stream, released)
	if len(entries) == 0 {
		return err
	}
	if err := d.trimmer.trim(d.inbox.stream, recordOf(released), entries[0].offset, d.limit); err != nil {
		return err
	}
	d.reported = entries[0].place
	d.port.Notify(d.release().encode())
	return nil
}
