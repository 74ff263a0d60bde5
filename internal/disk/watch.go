package disk

import (
	"context"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"time"
)

const (
	checkInterval = time.Second
	// retryChecks is how many checks pass before another try at a ballast that could not be written.
	retryChecks = 60

	ballastName     = "ballast"
	maxBallastBytes = 16 << 20
	// A disk with more than this many reserves free needs no ballast.
	roomyReserves = 20
	// A reserve is at most one part in this many of the file system.
	reserveParts = 10
)

// Watch calls changed when the free space under dir falls below reserve, and when it is half as much
// again, until ctx ends. The first check is made at once. It also keeps a ballast file in dir, which
// it gives up while the disk is full so that the store can still trim and commit.
func Watch(ctx context.Context, dir string, reserve int64, changed func(full bool, free int64)) {
	w := watcher{ballast: filepath.Join(dir, ballastName), reserve: reserve, changed: changed}
	ticker := time.NewTicker(checkInterval)
	defer ticker.Stop()
	for {
		// Some network file systems state no size. There, only a failed write tells.
		if free, total, err := space(dir); err == nil && total > 0 {
			w.check(free, total)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

// Lacks reports whether the disk under dir is known to have fewer than so many bytes free.
func Lacks(dir string, bytes int64) bool {
	free, total, err := space(dir)
	return err == nil && total > 0 && free < bytes
}

type watcher struct {
	ballast string
	reserve int64
	changed func(full bool, free int64)
	full    bool
	rest    int // Checks to pass before the ballast is written.
}

func (w *watcher) check(free, total int64) {
	reserve := min(w.reserve, total/reserveParts)
	// Giving up the ballast, or taking it again, moves too little to cross the gap between the two levels.
	size := min(maxBallastBytes, reserve/4)
	was := w.full
	w.full = free < reserve || was && free < reserve+reserve/2
	switch {
	case w.full || size <= 0 || free/roomyReserves > reserve:
		os.Remove(w.ballast)
	case w.rest > 0:
		w.rest--
	case free >= reserve+2*size && free/(roomyReserves-1) <= reserve:
		if w.keepBallast(size) != nil {
			os.Remove(w.ballast)
			w.rest = retryChecks
		}
	}
	if w.full != was {
		w.changed(w.full, free)
	}
}

// keepBallast writes random bytes, which no file system can compress or share.
func (w *watcher) keepBallast(size int64) error {
	if info, err := os.Stat(w.ballast); err == nil && info.Size() >= size/2 { // A pooled file system's size varies.
		return nil
	}
	file, err := os.OpenFile(w.ballast, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	_, err = io.CopyN(file, rand.Reader, size)
	return errors.Join(err, file.Sync(), file.Close())
}
