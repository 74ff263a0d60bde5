package formattest

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/format"
)

// Payloads returns the values or the reason of each record of some payloads, after "! " if it is bad.
func Payloads(t testing.TB, f format.Format, columns format.Columns, options []string, payloads ...string) (lines []string) {
	t.Helper()
	reader := Options(options...)
	messages := f.NewMessages(columns, reader, false)
	require.NoError(t, reader.Err())
	r := Reader{rows: format.NewRows(columns.Schema())}
	for _, payload := range payloads {
		data := []byte(payload)
		p, err := messages.Open(data)
		require.NoError(t, err)
		p.Layout.Decode(r.rows, data[p.Start:])
		r.checkTally(p.Layout, data[p.Start:])
		for _, record := range r.appendRecords(nil, 1) {
			if record.Reason != "" {
				record.Values = []string{"!", record.Reason}
			}
			lines = append(lines, strings.Join(record.Values, " "))
		}
	}
	return lines
}

// BenchmarkRecords decodes a block that repeats some records, and fails if any is bad.
func BenchmarkRecords(b *testing.B, f format.Format, columns format.Columns, records string, options ...string) {
	r, data := NewReader(b, f, columns, options...), []byte(strings.Repeat(records, 1+256<<10/len(records)))
	layout, _, err := r.Input.Begin("in", data)
	require.NoError(b, err)
	layout.Decode(r.rows, data)
	require.Empty(b, r.rows.Bad)
	b.SetBytes(int64(len(data)))
	b.ReportAllocs()
	for b.Loop() {
		layout.Decode(r.rows, data)
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*r.rows.Batch.Len), "ns/row")
}

// RequireNoAllocation fails if decoding good records allocates, once the buffers have grown.
func RequireNoAllocation(t *testing.T, f format.Format, columns format.Columns, records string, options ...string) {
	t.Helper()
	r, data := NewReader(t, f, columns, options...), []byte(strings.Repeat(records, 100))
	layout, _, err := r.Input.Begin("in", data)
	require.NoError(t, err)
	require.Zero(t, testing.AllocsPerRun(3, func() { layout.Decode(r.rows, data) }))
	require.Empty(t, r.rows.Bad)
}
