package broker

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/headwater/headwater/internal/disk"
)

// maxSpansTold bounds the length of a sentence about a loss.
const maxSpansTold = 20

// span is the messages from first to last.
type span struct{ first, last uint64 }

// salvage reads every block before the server starts, and leaves only what is intact.
func (b *Broker) salvage(sizes inventory) error {
	names, err := foldersIn(b.streamsDir())
	if err != nil {
		return err
	}
	mend := b.mendReplica
	if b.clustered() {
		err = b.mendRaftGroups()
	} else {
		mend = b.mendStream
		names, err = b.addMarked(names)
	}
	for _, name := range names {
		if err == nil {
			err = mend(name, sizes)
		}
	}
	return err
}

// addMarked adds the streams that have marks, since their folders may be gone.
func (b *Broker) addMarked(names []string) ([]string, error) {
	files, err := namesIn(filepath.Join(b.storeDir, marksDir))
	for _, file := range files {
		if name, ok := strings.CutSuffix(file, ".reached"); ok {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names), err
}

// survey is what the blocks of a stream hold.
type survey struct {
	known   []span   // The messages that are intact or were removed on purpose, in order.
	breaks  []uint64 // For each damaged stretch, the last message before it.
	damaged []int    // The numbers of the blocks with such stretches.
}

func surveyStream(dir string, sizes inventory) (s survey, err error) {
	numbers, err := sizes.blocksOf(dir)
	if err != nil {
		return s, err
	}
	var previous uint64
	for _, number := range numbers {
		block, err := readBlock(dir, number, sizes[filepath.Base(dir)][number])
		if err != nil {
			return s, err
		}
		if len(block.breaks) > 0 {
			s.damaged = append(s.damaged, number)
		}
		for i, breaks := 0, block.breaks; i <= len(block.records); i++ {
			if len(breaks) > 0 && breaks[0] == i {
				s.breaks, breaks = append(s.breaks, previous), breaks[1:]
			}
			if i < len(block.records) {
				seq := block.records[i].seq
				s.known, previous = appendSpan(s.known, span{seq, seq}), max(previous, seq)
			}
		}
	}
	slices.SortFunc(s.known, func(x, y span) int { return cmp.Compare(x.first, y.first) })
	unmerged := s.known
	s.known = nil
	for _, next := range unmerged {
		s.known = appendSpan(s.known, next)
	}
	return s, nil
}

// appendSpan extends the last span if next begins in it or right after it.
func appendSpan(spans []span, next span) []span {
	if n := len(spans) - 1; n >= 0 && spans[n].first <= next.first && next.first <= spans[n].last+1 {
		spans[n].last = max(spans[n].last, next.last)
		return spans
	}
	return append(spans, next)
}

func (s survey) last() uint64 {
	if len(s.known) == 0 {
		return 0
	}
	return s.known[len(s.known)-1].last
}

// lost returns the holes that are news, given the stream's marks. Where damage has left no trace, a
// hole before certain is taken for messages that were dropped on purpose, or told of before.
func (s survey) lost(first, certain, reached uint64) (holes []span) {
	next := max(first, 1)
	for _, known := range s.known {
		hole := span{next, known.first - 1}
		seen := slices.ContainsFunc(s.breaks, func(before uint64) bool { return before < known.first && max(before+1, first) >= next })
		if known.first > next && (seen || hole.last >= certain) {
			holes = append(holes, hole)
		}
		next = max(next, known.last+1)
	}
	if reached >= next {
		holes = append(holes, span{next, reached})
	}
	return holes
}

// mendStream keeps every intact message of a lone store's stream, also those after a hole. If the
// newest are lost, their numbers will be given out again.
func (b *Broker) mendStream(name string, sizes inventory) error {
	dir, marks := b.folderOf(name), b.marksOf(name)
	found, err := surveyStream(dir, sizes)
	first, errFirst := marks.first.get()
	told, errTold := marks.told.get()
	reached, errReached := marks.reached.get()
	if err := errors.Join(err, errFirst, errTold, errReached); err != nil {
		return err
	}
	certain := told + 1
	if first == 0 {
		certain = maxPlausibleNumber
	}
	holes, last := found.lost(first, certain, reached), found.last()
	if len(holes) > 0 {
		b.config.Salvage(name, describeLoss(name, holes, first > 0))
	}
	if len(holes) > 0 || len(found.damaged) > 0 || reached > last {
		if err := errors.Join(mendBlocks(dir, found.damaged), marks.settle(first, reached, last)); err != nil {
			return err
		}
	}
	_ = keepSpare(dir, marks.spare) // A full disk must not keep the store from starting.
	return mendDescription(dir, marks.spare)
}

// settle makes the marks fit a stream that has been mended and ends at last.
func (m marks) settle(first, reached, last uint64) (err error) {
	if reached > last {
		err = m.cut.write(1, true)
	}
	if first > last+1 {
		err = errors.Join(err, m.first.write(last+1, true))
	}
	return errors.Join(err, m.told.write(last, true), m.reached.write(last, true))
}

func mendBlocks(dir string, numbers []int) error {
	if err := removeFiles(filepath.Join(dir, blocksDir, indexFile)); err != nil {
		return err
	}
	for _, number := range numbers {
		block, err := readBlock(dir, number, 0)
		if err == nil {
			err = block.keep(len(block.records))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// keep leaves only the first count intact records in the file. A mere cut needs no free space.
func (b block) keep(count int) error {
	data := joinRecords(b.records[:count])
	switch {
	case count == 0:
		return removeFiles(b.path)
	case len(b.breaks) == 0 || b.breaks[0] >= count:
		return os.Truncate(b.path, int64(len(data)))
	}
	return disk.WriteFile(b.path, data, 0o600)
}

// describeLoss is sure of itself if the stream drops no messages by itself.
func describeLoss(stream string, holes []span, sure bool) string {
	var parts []string
	for _, hole := range holes[:min(len(holes), maxSpansTold)] {
		if hole.first == hole.last {
			parts = append(parts, fmt.Sprint(hole.first))
		} else {
			parts = append(parts, fmt.Sprintf("%d to %d", hole.first, hole.last))
		}
	}
	if more := len(holes) - len(parts); more > 0 {
		parts = append(parts, fmt.Sprintf("and %d more stretches up to %d", more, holes[len(holes)-1].last))
	}
	noun, rest := "message", ""
	if strings.HasPrefix(stream, bucketPrefix) {
		noun, rest = "revision", ", so a key last written there is missing or has an older value"
	} else if !sure {
		rest = ", unless dropped earlier"
	}
	if len(holes) > 1 || holes[0].first < holes[0].last {
		noun += "s"
	}
	return fmt.Sprintf("damage on disk has destroyed %s %s%s", noun, strings.Join(parts, ", "), rest)
}
