package filesystem

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/headwater/headwater/internal/connector"
	"github.com/headwater/headwater/internal/format"
)

// errMoved says that a name no longer leads to the file that it did.
var errMoved = errors.New("the file has been moved or replaced")

// followed is the split of one followed file. It stays with the file's content, through any change of
// its name and into a copy of it.
type followed struct {
	follower *follower
	label    string

	mu sync.Mutex
	// Only a scan changes more of it than the findings, so one may read the rest without mu.
	bookmark
	text    split
	whole   *wholeSplit // Nil unless its format is read from the end, and that has been begun.
	held    *os.File    // Nil unless it is one of those that changed last.
	wake    func()
	due     time.Time // When it is to be woken, or zero.
	changed time.Time
	lostAt  time.Time // Since when scans have not found it, or zero.
	limit   int64     // Its size when text was opened, which is read no further.

	// Opening a compressed text takes time in proportion to its offset, so it is not done before calm.
	calm     time.Time
	opens    time.Duration // How long that last took.
	deferred bool          // Whether the last Read has left something for then.

	noted   time.Time // When it was first seen as it is now.
	reached int64     // How far in it the last Read has come.

	doubted bool // Whether a scan must look at its content.
	orphan  bool // Whether it has no name that is known, but is held.
	closing bool // Whether it is an orphan that is read for the last time.
	drained bool // Whether that has been done.
	unsaved bool // Whether the task lacks some change of the bookmark.
	ended   bool

	trouble error  // Why the last Read could not go on, if not just for want of input.
	told    string // The kind of trouble that has last been told.
}

func (f *followed) Name() string { return f.label }
func (*followed) Size() int64    { return -1 }

// OnInput implements connector.Waker.
func (f *followed) OnInput(wake func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.wake = wake
}

// Start implements connector.Starter.
func (f *followed) Start() []byte {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.encode(nil, &f.text.at)
}

func (f *followed) Resume(stored []byte) error {
	if err := f.decode(stored, &f.text.at); err != nil {
		f.ended = true
		return fmt.Errorf("cannot resume reading %s: %w", f.label, err)
	}
	if at := f.text.at; stored[0] != followVersion && f.follower.files.whole != nil {
		f.firstRow = at.headBytes
	}
	f.changed = notAfter(time.Now(), f.modified)
	return nil
}

// notAfter returns a file's time, unless that is ahead of now.
func notAfter(now time.Time, modified int64) time.Time {
	return now.Add(-max(now.Sub(time.Unix(0, modified)), 0))
}

func (f *followed) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ended = true
	f.letGo()
	f.follower.labels.Delete(f.label)
	return nil
}

// release frees what was kept for the next Read.
func (f *followed) release() {
	if f.text.release(); f.whole != nil {
		f.whole.release()
		f.whole = nil
	}
}

func (f *followed) letGo() {
	if f.release(); f.held != nil {
		f.held.Close()
		f.held = nil
	}
}

// open returns the file, and a function to call once it has been used.
func (f *followed) open() (file *os.File, info fs.FileInfo, done func(), err error) {
	if f.held != nil {
		info, err = f.held.Stat()
		return f.held, info, func() {}, err
	}
	if file, info, err = f.follower.files.openNumbered(f.name, f.inode); err != nil {
		return nil, nil, nil, err
	}
	return file, info, func() { file.Close() }, nil
}

// openNumbered opens a file if it has the inode that it had when it was listed.
func (l location) openNumbered(name string, inode uint64) (*os.File, fs.FileInfo, error) {
	if info, err := os.Stat(l.resolve(name)); errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return nil, nil, errMoved // Opening a pipe would wait for its writer.
	}
	file, err := os.Open(l.resolve(name))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil, errMoved
	} else if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && inodeOf(info) != inode {
		err = errMoved
	}
	if err != nil {
		file.Close()
		return nil, nil, err
	}
	return file, info, nil
}

func (f *followed) keepOpen(keep bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case !keep && f.held != nil:
		f.held.Close()
		f.held, f.doubted, f.orphan = nil, f.doubted || f.orphan, false
	case keep && f.held == nil && holdsFiles && !f.ended && f.lostAt.IsZero():
		f.held, _, _ = f.follower.files.openNumbered(f.name, f.inode) // A Read reports any fault.
	}
}

// look reports whether the file has changed.
func (f *followed) look(now time.Time) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	var info fs.FileInfo
	var err error
	if f.held != nil {
		info, err = f.held.Stat()
	} else {
		info, err = os.Stat(f.follower.files.resolve(f.name))
	}
	return err == nil && inodeOf(info) == f.inode && f.observe(info, now)
}

// observe reports whether the file has changed, and has it woken if so.
func (f *followed) observe(info fs.FileInfo, now time.Time) bool {
	if info.Size() == f.size && info.ModTime().UnixNano() == f.modified || f.doubted {
		return false
	}
	f.changed, f.due = now, now
	return true
}

func (f *followed) note(info fs.FileInfo) {
	if info.Size() != f.size || info.ModTime().UnixNano() != f.modified {
		f.noted = time.Now()
	}
	f.size, f.modified = info.Size(), info.ModTime().UnixNano()
}

// doubt has a scan find out what has become of the file.
func (f *followed) doubt() {
	if !f.doubted {
		f.doubted = true
		f.follower.alert.Store(true)
	}
}

// Peek implements connector.Peeker.
func (f *followed) Peek(ctx context.Context, into connector.Block, size int) error {
	if err := f.follower.pass(ctx); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	was, at, calm := f.findings, f.text.at, f.calm
	moved := f.next(ctx, into, size)
	f.findings, f.text.at, f.text.layout, f.calm = was, at, nil, calm
	f.release()
	if !moved {
		return connector.ErrQuiet
	}
	return nil
}

func (f *followed) Read(ctx context.Context, into connector.Block) (connector.Extent, error) {
	if err := f.follower.pass(ctx); err != nil {
		return connector.Extent{}, err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ended {
		return connector.Extent{}, io.EOF
	}
	b, from := into.(*block), f.reached
	if !f.next(ctx, b, f.follower.files.blockBytes) {
		if ctx.Err() != nil {
			return connector.Extent{}, ctx.Err()
		} else if !f.unsaved {
			return connector.Extent{}, f.pause(time.Now())
		}
		f.text.emptied(b)
	}
	b.position, f.unsaved = f.encode(b.position[:0], &f.text.at), false
	lag := connector.Lag{Last: f.noted, Taken: f.reached - from}
	if f.spent != f.size {
		lag.Left = f.size - f.reached
	}
	return connector.Extent{Position: b.position, Done: f.text.at.offset, Arrived: time.Now(), Lag: lag}, nil
}

// pause says whether a file with nothing to read still holds windows open, and sets the time at which
// that may change. It tells of trouble that has lasted.
func (f *followed) pause(now time.Time) error {
	w := f.follower
	hold, bearable := w.hold, min(w.patience(), rotatedQuiet)
	rests := f.changed.Add(hold)
	if f.name != f.origin || f.orphan {
		// The first scan may have missed the file that came after it, if that was being rotated too.
		rests = slices.MaxFunc([]time.Time{f.changed.Add(min(hold, rotatedQuiet)), w.started.Add(lostTime)}, time.Time.Compare)
	}
	kind := "fault"
	if errors.Is(f.trouble, errUnfinished) || errors.Is(f.trouble, io.ErrUnexpectedEOF) || errors.Is(f.trouble, format.ErrIncomplete) {
		kind, bearable = "wait", w.patience()
	}
	f.due = time.Time{}
	until := func(at time.Time) bool {
		if at.After(now) && (f.due.IsZero() || at.Before(f.due)) {
			f.due = at
		}
		return at.After(now)
	}
	if f.trouble != nil && !until(f.changed.Add(bearable)) && f.told != kind {
		f.told = kind
		w.notices.tell("%v", f.trouble)
	}
	if _, unreadable := errors.AsType[*fs.PathError](f.trouble); unreadable {
		until(now.Add(w.interval))
	}
	if f.deferred && !until(f.calm) {
		f.due = now
	}
	if f.goneAt == 0 && (until(rests) || f.deferred || f.doubted) {
		return connector.ErrQuiet
	}
	f.drained, f.text.layout = f.closing, nil
	return connector.ErrResting
}
