// Package datagen is the source that makes its rows up. A value is a pure function of the seed,
// its column and its row number, so any core can generate any block and a restart needs one number.
package datagen

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/format"
	"github.com/headwater/headwater/internal/option"
)

const (
	defaultRate      = 10_000
	leastRate        = 1e-6 // Keeps the time between two rows within a time.Duration.
	defaultBlockRows = 4096
	// nominalRowBytes turns Table.BlockBytes into rows.
	nominalRowBytes = 64
	// maxBlockBytes makes blocks shorter where rows are long.
	maxBlockBytes = 4 << 20
	// gatherTime is the least time between two blocks that are not full. Below a thousand rows a
	// second it delays none; above, it keeps the source from spinning on single rows.
	gatherTime = time.Millisecond
	// endless is the number of rows of a table that sets none.
	endless = math.MaxInt64

	// maxSplits keeps the lines of a block within 32 bits.
	maxSplits = 1000

	positionVersion = 1
)

// Connector returns the 'datagen' connector.
func Connector() connector.Connector {
	return connector.Connector{Name: "datagen", NewSource: newSource}
}

type source struct {
	name      string
	splits    int64   // Row n belongs to split n mod splits.
	rate      float64 // Rows a second in each split. Zero is no limit.
	rows      int64
	horizon   int64 // The table ends here at the latest, though that is no size to show progress by.
	blockRows int64
	schema    batch.Schema
	fields    []field // One for each column of schema.
}

func newSource(table connector.Table, columns format.Columns) connector.Source {
	options := table.Options
	splits := max(options.Int("splits", 1, 1, maxSplits), 1)
	s := &source{
		splits:    splits,
		name:      "datagen:" + table.Name,
		rate:      readRate(options) / float64(splits),
		rows:      options.Int("number-of-rows", endless, 0, endless),
		horizon:   endless,
		blockRows: defaultBlockRows,
		schema:    columns.Schema(),
	}
	seed := options.Int("seed", 0, math.MinInt64, math.MaxInt64)
	// Columns that no query reads still have their options checked, and still end the table.
	declared := make([]field, len(columns.Declared))
	for i, column := range columns.Declared {
		declared[i] = newField(column, options, columns.Zone, fmt.Sprintf("%d %q %q %q", seed, table.Site, table.Name, column.Name))
		s.rows, s.horizon = min(s.rows, declared[i].rows), min(s.horizon, declared[i].horizon)
	}
	rowBytes := int64(1)
	for _, index := range columns.Read {
		s.fields = append(s.fields, declared[index])
		rowBytes += declared[index].bytes
	}
	if table.BlockBytes > 0 {
		s.blockRows = int64(table.BlockBytes / nominalRowBytes)
	}
	s.blockRows = max(min(s.blockRows, maxBlockBytes/rowBytes), 1)
	return s
}

func readRate(options *option.Reader) float64 {
	const key = "rows-per-second"
	if strings.EqualFold(options.String(key, ""), "unlimited") {
		return 0
	}
	rate := options.Float(key, defaultRate)
	if rate < leastRate {
		options.Fail(key, "must be at least 0.000001", "give a rate such as '100', or 'unlimited'")
	}
	return rate
}

func (s *source) Live() bool { return s.rate > 0 }

// Steady implements connector.Steady.
func (*source) Steady() {}

func (s *source) Open() ([]connector.Split, error) {
	splits := make([]connector.Split, s.splits)
	for i := range s.splits {
		name := s.name
		if s.splits > 1 { // With another number of splits, none has the same rows or name.
			name += fmt.Sprintf("[%0*d/%d]", len(fmt.Sprint(s.splits)), i+1, s.splits)
		}
		splits[i] = &split{source: s, name: name, index: i}
	}
	return splits, nil
}

func (s *source) NewBlock() connector.Block { return &block{source: s, rows: format.NewRows(s.schema)} }

// schedule says when each row of a split is due.
type schedule struct {
	first int64 // The row that is due at start.
	start time.Time
	rate  float64 // Zero makes every row due at start.
}

func (s schedule) due(row int64) time.Time {
	if s.rate == 0 {
		return s.start
	}
	return s.start.Add(time.Duration(math.Ceil(float64(row-s.first) * 1e9 / s.rate)))
}

type split struct {
	*source
	name     string
	index    int64
	next     int64    // Among its own rows.
	schedule schedule // It starts at the first Read, so a restart does not rush to catch up.
	lastRead time.Time
}

func (s *split) Name() string { return s.name }

func (s *split) Size() int64 {
	if s.rows == endless {
		return -1
	}
	return s.share(min(s.rows, s.horizon))
}

// share returns how many of the table's first rows are the split's.
func (s *split) share(rows int64) int64 {
	if rows <= s.index {
		return 0
	}
	return (rows-s.index-1)/s.splits + 1
}

func (s *split) Resume(position []byte) error {
	if len(position) != 9 || position[0] != positionVersion || position[1] > math.MaxInt8 {
		return fmt.Errorf("cannot resume %s: its checkpoint is damaged or from a later release; start afresh with an empty data directory", s.name)
	}
	s.next = int64(binary.BigEndian.Uint64(position[1:]))
	return nil
}

func (s *split) Read(ctx context.Context, into connector.Block) (connector.Extent, error) {
	b := into.(*block)
	b.count = 0
	if err := ctx.Err(); err != nil {
		return connector.Extent{}, err
	}
	left := s.share(min(s.rows, s.horizon)) - s.next
	if left <= 0 {
		return s.extent(time.Time{}), io.EOF
	}
	if s.schedule.start.IsZero() || s.rate == 0 {
		s.schedule = schedule{first: s.next, start: time.Now(), rate: s.rate}
	}
	count := min(s.blockRows, left)
	if s.rate > 0 {
		var err error
		if count, err = s.await(ctx, count); err != nil {
			return connector.Extent{}, err
		}
	}
	b.split, b.span = s.name, span{first: s.next*s.splits + s.index, stride: s.splits, count: int(count), schedule: s.schedule}
	s.next += count
	extent := s.extent(s.schedule.due(s.next - count))
	if extent.Lag.Last = s.schedule.due(s.next - 1); count == s.blockRows && count < left {
		extent.Lag.Left = 1
	}
	return extent, nil
}

// await waits for the next row, and returns how many are then due, from 1 to most.
func (s *split) await(ctx context.Context, most int64) (int64, error) {
	wait := time.Until(s.schedule.due(s.next))
	if s.rate*gatherTime.Seconds() > 1 {
		wait = max(wait, min(time.Until(s.lastRead.Add(gatherTime)), time.Until(s.schedule.due(s.next+most-1))))
	}
	if wait > 0 {
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return 0, ctx.Err()
		}
	}
	s.lastRead = time.Now()
	due := math.Floor(s.lastRead.Sub(s.schedule.start).Seconds()*s.rate) + 1 - float64(s.next-s.schedule.first)
	return int64(min(max(due, 1), float64(most))), nil
}

func (s *split) extent(arrived time.Time) connector.Extent {
	position := binary.BigEndian.AppendUint64([]byte{positionVersion}, uint64(s.next))
	return connector.Extent{Position: position, Done: min(s.next, s.share(s.rows)), Arrived: arrived}
}

func (s *split) Close() error { return nil }

// span is a run of rows to generate.
type span struct {
	first    int64
	stride   int64
	count    int
	schedule schedule
}

func (s span) row(i int) int64 { return s.first + int64(i)*s.stride }

type block struct {
	span
	source *source
	split  string
	rows   *format.Rows
}

// Tally implements connector.Tallier.
func (b *block) Tally() (int, bool) { return b.count, true }

func (b *block) Decode() *format.Rows {
	rows := b.rows
	rows.Reset(nil)
	for i, f := range b.source.fields {
		f.fill(rows.Batch.Columns[i], b.span)
	}
	rows.Origin.Split, rows.Origin.FirstLine = b.split, b.first+1
	rows.Origin.Records = slices.Grow(rows.Origin.Records, b.count)[:b.count]
	for i := range rows.Origin.Records {
		rows.Origin.Records[i] = batch.Record{Line: uint32(int64(i) * b.stride)}
	}
	rows.Seal()
	return rows
}
