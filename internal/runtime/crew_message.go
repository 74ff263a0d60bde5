package runtime

import (
	"context"
	"fmt"
	"hash/fnv"
	"math"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/codec"
	"github.com/headwater/headwater/internal/graph"
	"github.com/headwater/headwater/internal/operator"
	"github.com/headwater/headwater/internal/plan"
	"github.com/headwater/headwater/internal/rejects"
)

// crewVersion is that of a job and of the messages about it, the codec and the state of operators
// included.
const crewVersion = 1

// job is the hello of a conversation.
type job struct {
	step   string // Its name.
	shape  uint64
	shards int // Of each keyed step.
	rank   int // Of a reader, among the nodes that have splits of their own of its table.
}

func (j job) encode() []byte {
	var w codec.Writer
	w.Uint(crewVersion)
	w.String(j.step)
	w.Uint(j.shape)
	w.Uint(uint64(j.shards - 1))
	w.Uint(uint64(j.rank))
	return w.Buf
}

func parseJob(hello []byte) (job, error) {
	r := codec.NewReader(hello)
	if version := r.Uint(); r.Err() == nil && version != crewVersion {
		return job{}, fmt.Errorf("it speaks version %d, and the task's owner version %d; run one release on all nodes of the site", crewVersion, version)
	}
	j := job{step: r.String(), shape: r.Uint(), shards: 1 + readIndex(r, operator.KeyGroups), rank: readIndex(r, math.MaxUint16)}
	return j, r.Err()
}

// shapeOf hashes all that two nodes must agree on to share a step.
func shapeOf(p *plan.Plan, step *plan.Step) uint64 {
	hash := fnv.New64a()
	fmt.Fprintln(hash, p.Graph.String(), step.Node.ID, step.Kind)
	if _, isScan := step.Node.Op.(*graph.Scan); isScan {
		_, outlets := reach(step)
		for _, outlet := range outlets {
			fmt.Fprintln(hash, outlet.Node.ID, outlet.Kind)
		}
	}
	return hash.Sum64()
}

// tag starts each part of a message.
type tag uint64

const (
	// From any assistant.
	tagDiscard tag = iota // A rejects.Entry.
	tagNotice

	// From a reader. The owner takes each message in one step, so no checkpoint parts rows from the
	// positions that cover them.
	tagListing // What it finds of the source.
	tagRows    // An outlet and a batch.
	tagRouted  // An outlet, a shard and the bytes of a batch of items.
	tagSplit   // Where a split is. From the owner, it gives the reader that split.
	tagRead    // It ends each message after the listing.

	// To a reader.
	tagGone  // A split that the source does not list any more.
	tagShare // Which rows count. The reader starts, or goes on after tagHold.
	tagHold  // It is to send all that it has, and wait.
	tagStop
	tagPace // Whether the task is paused, aligning, and crowded. It comes alone.

	// To a shard, which answers tagAdvance, tagSave, tagLoad and tagMeasure.
	tagItems
	tagAdvance
	tagSave
	tagSaved // One save, for the next tagLoad. From the shard, what tagSave asked for.
	tagLoad
	tagMeasure

	// From a shard. Each ends its message.
	tagOutput // A batch.
	tagState  // It also ends each answer.

	tagCommitted // To a reader: a split, and its position in a checkpoint.
	tagTrouble   // From a reader: what is wrong with its source, or "".
	tagFound     // From a reader: a split that its source has found, and its place, which may be a forgotten one's.
	tagPin       // From a reader, before its listing: a place in that, and the split's pin.
	tagSpill     // To a shard, which answers as to tagAdvance.
	tagShed      // From a reader: how many rows the positions in the message pass over.
)

// maxKeptMemoBytes bounds the buffer that a memo keeps between messages.
const maxKeptMemoBytes = 4 << 20

// memo is a message in the making.
type memo struct{ w codec.Writer }

// put starts a part, and returns the writer for the rest of it.
func (m *memo) put(t tag) *codec.Writer {
	m.w.Uint(uint64(t))
	return &m.w
}

func (m *memo) pending() int { return len(m.w.Buf) }

func (m *memo) ship(ctx context.Context, talk Conversation) error {
	message := m.w.Buf
	if m.w.Buf = message[:0]; cap(message) > maxKeptMemoBytes {
		m.w.Buf = nil
	}
	return talk.Send(ctx, message)
}

func (m *memo) putNotice(text string) { m.put(tagNotice).String(text) }

func (m *memo) putDiscard(e rejects.Entry) {
	w := m.put(tagDiscard)
	w.Bool(e.Kind == rejects.Late)
	w.String(e.Split)
	w.Int(e.Line)
	w.String(e.Reason)
	w.Bytes(e.Row)
	w.String(e.Table)
	w.String(string(e.By))
	w.Bytes(e.Context)
}

// takeAside takes the parts that any assistant may send. prefix goes before the name of a split.
func (l *line) takeAside(part tag, r *codec.Reader, prefix string) error {
	t := l.foreman.task
	switch part {
	case tagDiscard:
		late := r.Bool()
		e := rejects.Entry{Kind: rejects.Rejected, Site: t.Plan.Site.Name, Split: r.String(), Line: r.Int(), Reason: r.String(), Row: r.Bytes()}
		if e.Table, e.By, e.Context = r.String(), rejects.By(r.String()), r.Bytes(); e.Split != "" {
			e.Split = prefix + e.Split
		}
		counter := &t.Stats.Rejected
		if late {
			e.Kind, counter = rejects.Late, &t.Stats.Late
		}
		if r.Err() == nil {
			counter.Add(1)
			return t.discards.add(e)
		}
	case tagNotice:
		if text := r.String(); r.Err() == nil {
			t.notice("on node %s, %s", l.node, text)
		}
	default:
		refuse(part, r)
	}
	return nil
}

// readParts calls take for each part of a message. If that leaves the reader with an error, it
// returns what malformed makes of it.
func readParts(message []byte, take func(tag, *codec.Reader) error, malformed func(error) error) error {
	r := codec.NewReader(message)
	for r.Len() > 0 {
		if part := tag(r.Uint()); r.Err() == nil {
			if err := take(part, r); err != nil {
				return err
			}
		}
	}
	if r.Err() != nil {
		return malformed(r.Err())
	}
	return nil
}

func badOrder(err error) error { return fmt.Errorf("cannot read what the task's owner sent: %w", err) }

func refuse(part tag, r *codec.Reader) { r.Failf("part %d is out of place", part) }

// readIndex reads a number below n. After an error it returns 0, which n may not allow.
func readIndex(r *codec.Reader, n int) int {
	i := r.Uint()
	if i >= uint64(n) {
		r.Failf("%d is not below %d", i, n)
		return 0
	}
	return int(i)
}

// readRows reads a batch into b, and gives it to next unless it is empty or malformed.
func readRows(r *codec.Reader, b *batch.Batch, next operator.Operator) error {
	if r.Batch(b); b.Len == 0 {
		return nil
	}
	return next.Rows(b)
}
