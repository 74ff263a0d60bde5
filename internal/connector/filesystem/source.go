package filesystem

import (
	"errors"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/headwater/headwater/internal/batch"
	"github.com/headwater/headwater/internal/charset"
	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/format"
	"github.com/headwater/headwater/internal/format/cell"
)

const (
	// defaultBlockBytes lets a block and its columns stay in a core's cache.
	defaultBlockBytes = 256 << 10
	// maxOpenFiles is how many files a source may keep open. With more, each is opened for one Read.
	maxOpenFiles = 32
	// stdinName is the name of the split that reads standard input.
	stdinName = "stdin"
)

type source struct {
	location
	input      format.Input // Nil if the format is not known, or whole is set.
	whole      format.FileInput
	text       bool // As format.Format.Text.
	notices    *format.Notices
	schema     batch.Schema
	partitions *hive // Nil unless the table has some.
	read       []int // The table's column for each of schema.
	stdin      io.Reader
	blockBytes int
	find       func() ([]*split, error) // Lists the files once, for whoever asks first.

	unattended bool
	reader     string // The table, as another that wants its pipe is told.
	claim      func(connector.Claim) error
	names      [][]byte // Of the declared columns, folded.

	unpacking   atomic.Int64 // The bytes of the decompressors, or pages, that splits hold between reads.
	unpackLimit int64
}

func newSource(table connector.Table, columns format.Columns) connector.Source {
	s := &source{
		location:    readLocation(table.Options, "events.csv"),
		schema:      columns.Schema(),
		notices:     format.NewNotices(columns),
		stdin:       table.Stdin,
		blockBytes:  defaultBlockBytes,
		unpackLimit: maxUnpackBytes,
		unattended:  table.Unattended,
		claim:       table.Claim,
		reader:      fmt.Sprintf("table %q", table.Name),
	}
	if table.Pos.Source != nil {
		s.reader += " of " + table.Pos.Source.Name
	}
	if len(table.Partitions) > 0 {
		s.partitions, s.read = newHive(table, columns.Declared), columns.Read
		columns = s.partitions.inFiles(columns)
	}
	for _, name := range columns.Declared.Names() {
		s.names = append(s.names, cell.AppendFolded(nil, []byte(name)))
	}
	if table.BlockBytes > 0 {
		s.blockBytes = min(table.BlockBytes, format.MaxRecordBytes)
	}
	if s.path == "/dev/stdin" {
		s.path = standardStream
	}
	formats := chooseFormat(table, s.path)
	for _, f := range formats {
		if f.NewFileInput != nil {
			if whole := f.NewFileInput(columns, table.Options); len(formats) == 1 {
				s.whole = whole
			}
		} else if input := f.NewInput(columns, table.Options); len(formats) == 1 {
			s.input, s.text = input, f.Text
		}
	}
	s.find = sync.OnceValues(s.findSplits)
	return follow(s, table, formats[0].Name)
}

func (s *source) findSplits() ([]*split, error) {
	if s.path == standardStream {
		if s.stdin == nil {
			return nil, diag.Errorf(s.pos, "there is no standard input here").WithHint("give the path of a file or a named pipe")
		}
		return []*split{{source: s, name: stdinName, path: standardStream, file: redirectedFile(s.stdin)}}, nil
	}
	entries, err := list(s.location)
	splits := make([]*split, len(entries))
	for i, e := range entries {
		splits[i] = &split{source: s, name: e.name, path: s.resolve(e.name), crowded: len(entries) > maxOpenFiles}
		if e.info.Mode().IsRegular() {
			splits[i].file = &diskFile{path: splits[i].path, info: e.info, size: e.info.Size()}
		}
	}
	return splits, err
}

// redirectedFile returns standard input as a file, or nil if it is not a regular one.
func redirectedFile(stdin io.Reader) *diskFile {
	file, ok := stdin.(*os.File)
	if !ok {
		return nil
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	start, err := file.Seek(0, io.SeekCurrent)
	if err != nil {
		return nil
	}
	return &diskFile{path: stdinName, lent: io.NewSectionReader(file, start, math.MaxInt64-start), size: max(info.Size()-start, 0)}
}

func (s *source) Live() bool {
	splits, _ := s.find() // Open reports the error.
	return slices.ContainsFunc(splits, func(sp *split) bool { return sp.file == nil })
}

func (s *source) Paths() []string {
	splits, _ := s.find()
	paths := make([]string, len(splits))
	for i, sp := range splits {
		paths[i] = sp.path
	}
	return paths
}

func (s *source) Open() ([]connector.Split, error) {
	if s.input == nil && s.whole == nil {
		return nil, s.errNoFormat()
	}
	found, err := s.find()
	if err != nil {
		return nil, err
	}
	splits := make([]connector.Split, len(found))
	var scratch []byte
	for i, template := range found {
		sp := *template
		sp.at.line, sp.recode = 1, s.recoder(sp.name)
		splits[i] = &sp
		if s.partitions != nil {
			var mistake *diag.Error
			if sp.partition, mistake = s.partitions.valuesOf(sp.path); mistake != nil {
				mistake.Pos = s.pos
				return nil, mistake
			}
		}
		if sp.file == nil && s.whole != nil {
			return nil, diag.Errorf(s.pos, "%s is a pipe, but a file of this format is read from its end", sp.name).WithHint("save it as a file first")
		} else if sp.file == nil {
			if s.unattended {
				sp.tenure = &tenure{token: rand.Int64()}
			}
			continue
		}
		if sp.file = new(*sp.file); s.whole != nil {
			splits[i], err = s.openWhole(sp.name, sp.file, sp.partition, sp.crowded)
		} else {
			scratch, err = sp.probe(scratch)
		}
		if err != nil {
			if _, ok := errors.AsType[*diag.Error](err); !ok {
				err = diag.Errorf(s.pos, "%v", err)
			}
			return nil, err
		}
	}
	return splits, nil
}

// recoder returns that of the split with a name.
func (s *source) recoder(name string) recoder {
	if !s.text {
		return nil
	}
	return func(raw io.Reader) *charset.Reader {
		return charset.NewReader(raw, func(what string) { s.notices.Tell(what, "%s %s", name, what) })
	}
}

// IdentityOf implements connector.Identifier.
func (*source) IdentityOf(sp connector.Split) string {
	if whole, ok := sp.(*wholeSplit); ok {
		return whole.at.identity()
	}
	return sp.(*split).at.identity()
}

// IdentityAt implements connector.Identifier.
func (*source) IdentityAt(stored []byte) string {
	var at position
	if decodeNumbers(stored, at.numbers()...) != nil {
		return ""
	}
	return at.identity()
}

func (p *position) identity() string {
	if p.headBytes == 0 {
		return ""
	}
	return fmt.Sprint(p.headBytes, p.headSum)
}

func (s *source) NewBlock() connector.Block {
	b := &block{source: s, rows: format.NewRows(s.schema)}
	b.rows.Origin.Context = b.context
	if s.partitions != nil {
		b.partition = s.partitions.newBlock(s.read, b.rows)
	}
	return b
}

// block is whole records of one split, or the start of one that is too long.
type block struct {
	source    *source
	data      []byte
	split     string
	firstLine int64
	position  []byte
	layout    format.Layout
	rejected  string // If set, why data is one bad record.
	decoded   bool   // Whether Read has filled rows, and there is no data.
	rows      *format.Rows
	partition *partitionBlock // Nil unless the table has partitions.
}

// Tally implements connector.Tallier.
func (b *block) Tally() (int, bool) {
	if b.rejected != "" || len(b.data) == 0 {
		return 0, false
	}
	return format.Tally(b.layout, b.data)
}

func (b *block) Decode() *format.Rows {
	if b.partition != nil {
		b.rows.Batch.Columns = b.partition.stored
		defer b.partition.complete(b.rows.Batch)
	}
	if b.rejected == "" && len(b.data) > 0 {
		b.layout.Decode(b.rows, b.data)
	} else if !b.decoded {
		b.rows.Reset(b.data)
		b.rows.Seal()
	}
	if b.rejected != "" {
		b.rows.Bad = append(b.rows.Bad, format.Bad{Record: batch.Record{End: uint32(len(b.data))}, Reason: b.rejected})
	}
	b.rows.Origin.Split, b.rows.Origin.FirstLine = b.split, b.firstLine
	return b.rows
}
