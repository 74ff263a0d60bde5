package filesystem

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/format"
	"github.com/headwater/headwater/internal/format/cell"
)

// errPending takes the place of io.EOF in a file that may grow.
var errPending = errors.New("the file has no more for now")

var errUnfinished = errors.New("the last record is not finished")

// next reads about want bytes of records into a block, and reports whether the position has moved.
// What it has read counts only if the file is afterwards still the one that was read before.
func (f *followed) next(ctx context.Context, into connector.Block, want int) bool {
	now, s := time.Now(), &f.text
	if f.deferred = false; f.goneAt != 0 || f.doubted {
		return false
	}
	file, info, done, err := f.open()
	if errors.Is(err, errMoved) {
		f.doubt()
		return false
	} else if err != nil {
		f.trouble = fmt.Errorf("%s is not read for now: %w", f.name, err)
		return false
	}
	defer done()
	was, at := f.findings, s.at
	f.observe(info, now)
	if f.note(info); s.in == nil {
		f.limit = f.size
	}
	f.trouble, f.deferred = nil, f.size != f.spent && now.Before(f.calm)
	if f.size != f.spent && !f.deferred {
		f.trouble = f.readRecords(ctx, file, s.emptied(into), want, now)
	}
	reached := s.at.offset + f.skip
	if s.compressed {
		reached = s.file.offset
	} else if f.follower.files.whole != nil {
		reached = 0 // It is marked as it is begun.
	}
	f.reached = reached
	head := f.print // It was marked before the rows were read. The old marks may be on no more than a header.
	f.print, err = head.upTo(file, min(reached, f.size)-head.hole)
	if err != nil || !was.print.fits(file) || head.end() != was.print.end() && !head.fits(file) || ctx.Err() != nil {
		f.findings, s.at, s.layout, f.trouble = was, at, nil, nil
		f.release()
		f.doubt()
		return false
	}
	switch {
	case s.in == nil:
	case s.compressed && s.in.ended != nil:
		f.calm, f.deferred = time.Now().Add(min(idleShare*f.opens, longestIdle)), f.limit < f.size
		fallthrough
	case !s.compressed || s.keepDecompressor() != nil:
		s.release()
	}
	f.unsaved = f.unsaved || f.spent != was.spent
	return s.at.offset != at.offset
}

// markHead marks as much of its head as a file of some size has. It reports whether there are any marks.
func (f *followed) markHead(file io.ReaderAt, size int64) bool {
	if len(f.print.marks) == 0 {
		o := openingOf(file, f.follower.files.text, false)
		if n := min(size-o.hole, fingerprintBytes); n > 0 && n <= int64(len(o.head)) { // It may have changed since it had that size.
			f.print, f.skip = imprint{o.hole, marksOf(o.head[:n])}, o.hole
		}
	} else if more, err := f.print.upTo(file, min(size-f.print.hole, fingerprintBytes)); err == nil && more.end() > f.print.end() && f.print.fits(file) {
		f.print = more
	}
	return len(f.print.marks) > 0
}

// lend lets text read the file up to the limit. whole says that the file ends there.
func (f *followed) lend(file io.ReaderAt, whole bool) {
	d := f.text.file
	f.text.name, d.path, d.lent, d.size, d.skip, d.growing = f.name, f.name, io.NewSectionReader(file, 0, f.limit), f.limit, f.skip, !whole
}

// readRecords returns the trouble that keeps it from going on, if there is any.
func (f *followed) readRecords(ctx context.Context, file io.ReaderAt, b *block, want int, now time.Time) error {
	w, s := f.follower, &f.text
	if !f.markHead(file, f.size) {
		if _, err := file.ReadAt(make([]byte, 1), 0); err != nil && !errors.Is(err, io.EOF) {
			return fmt.Errorf("%s is not read for now: %w", f.name, err)
		}
		f.spent = f.limit
		return nil
	}
	if w.files.whole != nil {
		return f.readWhole(ctx, file, b, want)
	}
	packed := sniff(bufio.NewReaderSize(io.NewSectionReader(file, 0, f.limit), 16)) != plain
	f.lend(file, !f.copied && (packed || w.complete > 0 && now.Sub(f.changed) >= w.complete && f.limit == f.size))
	tail, err := f.attempt(ctx, b, want)
	if errors.Is(err, errPending) && w.objects && !f.torn && isObject(tail) {
		s.release()
		f.lend(file, true)
		tail, err = f.attempt(ctx, b, want)
	}
	if err == nil {
		if ended := s.in.ended; len(s.in.pending()) == 0 && (errors.Is(ended, io.EOF) || errors.Is(ended, errPending)) {
			f.spent = f.limit
		}
		return nil
	}
	switch b.data = b.data[:0]; {
	case errors.Is(err, io.EOF) || errors.Is(err, errPending) && blank(tail):
	case errors.Is(err, errPending) && (f.copied || f.closing):
		b.data, b.firstLine, b.rejected = append(b.data, tail...), s.at.line, "its file was rotated or deleted before the rest of this record was written"
		s.at.offset += int64(len(tail))
	case errors.Is(err, errPending):
		return fmt.Errorf("%s:%d: %w, so it waits; if such files are complete, end their last lines or set '%s'", f.name, s.at.line, errUnfinished, completeKey)
	default:
		return f.setAside(err)
	}
	f.spent = f.limit
	return nil
}

func (f *followed) setAside(err error) error {
	if mistake, ok := errors.AsType[*diag.Error](err); ok && mistake.Hint != "" {
		err = fmt.Errorf("%w; %s", err, mistake.Hint)
	}
	return fmt.Errorf("%s is set aside until it changes: %w", f.name, err)
}

// isObject reports whether text is a JSON object or array, and so shows that it is complete.
func isObject(text []byte) bool {
	text = bytes.TrimSpace(bytes.TrimPrefix(text, []byte("\ufeff")))
	return (bytes.HasSuffix(text, []byte("}")) || bytes.HasSuffix(text, []byte("]"))) && json.Valid(text)
}

// attempt reads a block as from any file. With errPending, it returns the text that is no whole record.
func (f *followed) attempt(ctx context.Context, b *block, want int) (tail []byte, err error) {
	s, began := &f.text, time.Now()
	if s.layout == nil || f.firstRow == 0 { // More of it may tell more of its layout.
		if b.data, err = f.begin(b.data); err != nil {
			return b.data, err
		}
	}
	if s.in == nil {
		if err := s.open(ctx); err != nil {
			return nil, err
		}
		f.opens = time.Since(began)
	}
	if s.emptied(b); f.torn {
		err = f.finishTorn(ctx, b)
	} else if err = s.readBlock(ctx, b, want); err == nil && f.follower.files.text {
		f.torn = errors.Is(s.in.ended, io.EOF) && len(s.in.pending()) == 0 && b.rejected == "" && !bytes.HasSuffix(b.data, []byte{'\n'})
	}
	if err == nil && len(b.data) > 0 {
		f.noteRow(s.at.offset)
	}
	return s.in.pending(), err
}

// begin finds the layout of the file, and leaves the position alone if that is past the header.
// It returns what it has read.
func (f *followed) begin(buf []byte) (_ []byte, err error) {
	files, s := f.follower.files, &f.text
	if err := f.findPartition(); err != nil {
		return buf, err
	}
	at := s.at
	s.at, s.recode, s.layout = position{line: 1}, files.recoder(f.name), nil
	buf, err = s.probe(buf)
	f.recoded = s.recode != nil
	if _, misfit := errors.AsType[*diag.Error](err); misfit && f.heir && !files.namesColumns(buf) {
		s.layout, _, err = files.input.Begin(f.name, f.header)
		files.notices.Tell("heir", "%s has no header since it was truncated, so it is read with the one that it had", f.origin)
	} else if err == nil {
		if f.header, f.heir = nil, false; s.at.offset <= headerBytes {
			f.header = bytes.Clone(buf[:s.at.offset])
		}
	}
	if err == nil {
		if rows := buf[s.at.offset:]; !blank(rows[:format.Cut(files.input, s.layout)(rows)]) {
			rest := bytes.TrimLeft(rows, "\r\n")
			f.noteRow(int64(len(buf) - len(rest) + cmp.Or(bytes.IndexByte(rest, '\n')+1, len(rest))))
		}
	}
	if at.offset >= s.at.offset || err != nil {
		s.at = at
	}
	return buf, err
}

func (f *followed) findPartition() error {
	if files := f.follower.files; files.partitions != nil {
		var mistake *diag.Error
		if f.text.partition, mistake = files.partitions.valuesOf(files.resolve(f.name)); mistake != nil {
			mistake.Pos = files.pos
			return mistake
		}
	}
	return nil
}

// namesColumns reports whether the first line of a text is meant for a header, as half of the
// table's columns are among its fields.
func (s *source) namesColumns(text []byte) bool {
	line, _, _ := bytes.Cut(text, []byte{'\n'})
	named := 0
	for field := range bytes.FieldsFuncSeq(line, func(c rune) bool { return strings.ContainsRune(",;|\t\"\ufeff", c) }) {
		folded := cell.AppendFolded(nil, bytes.TrimSpace(field))
		if slices.ContainsFunc(s.names, func(name []byte) bool { return bytes.Equal(name, folded) }) {
			named++
		}
	}
	return 2*named >= len(s.names)
}

// noteRow is told where in the text a row ends. Marks on what is not that text are taken to show it.
func (f *followed) noteRow(end int64) {
	if f.text.compressed {
		end = 1
	}
	f.firstRow = cmp.Or(f.firstRow, end)
}

// finishTorn reads the rest of a line whose start was taken for a whole record.
func (f *followed) finishTorn(ctx context.Context, b *block) error {
	s := &f.text
	data, whole, err := s.gather(ctx, b.data, keptBytes, func(data []byte) int { return bytes.IndexByte(data, '\n') + 1 })
	if err != nil {
		return s.failed(ctx, data, err)
	}
	if end := bytes.IndexByte(data, '\n'); end >= 0 {
		whole, f.torn = end+1, false
	}
	if b.data, b.firstLine = data[:0], s.at.line; !blank(data[:whole]) {
		b.data, b.rejected = data[:whole], "the start of this line was read as a whole record, as its file seemed complete; raise '"+completeKey+"'"
	}
	s.consume(data, whole)
	return nil
}

// prepare reads the start of a file of which no row has been read, and returns what is wrong with its header.
func (f *followed) prepare(file *os.File) (misfit *diag.Error) {
	var err error
	switch f.limit = f.size; {
	case !f.markHead(file, f.size):
	case f.follower.files.whole != nil:
		err = f.beginWhole(file)
	default:
		at := f.text.at
		f.lend(file, false)
		_, err = f.begin(nil)
		f.text.at, f.text.layout = at, nil // More may have come by its first Read, and tell more of it.
	}
	f.release()
	misfit, _ = errors.AsType[*diag.Error](err)
	return misfit
}
