package agent

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/headwater/headwater/internal/broker"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/disk"
	"github.com/headwater/headwater/internal/fleet"
	"github.com/headwater/headwater/internal/human"
	"github.com/headwater/headwater/internal/link"
	"github.com/headwater/headwater/internal/pause"
	"github.com/headwater/headwater/internal/program"
	"github.com/headwater/headwater/internal/topology"
)

const (
	// While each chunk comes within quickChunk, chunksAtOnce are on their way. On a thinner link only
	// one is, so that a cut wastes no more. The link's window keeps them from delaying other traffic.
	chunksAtOnce = 4
	quickChunk   = time.Second
	// downloadPoll is how often a download looks at what it waits for.
	downloadPoll = 250 * time.Millisecond
	// standInAfter is how long the site's chosen node may bring no chunk before the others try.
	standInAfter = time.Minute
)

// download brings one binary from the first hub into the site's store, and from there into a file.
// All nodes that need it have one, but only one of them asks the hub.
type download struct {
	*foreman
	id     string
	cancel func()
	store  program.Store

	// Under binaries.mu.
	said    string
	failure error
}

func (d *download) run(ctx context.Context) {
	defer func() {
		d.cancel()
		d.binaries.mu.Lock()
		delete(d.binaries.underWay, d.id)
		d.binaries.mu.Unlock()
		d.binaries.look.raise()
	}()
	for wait, complaint := firstPause, ""; ; wait = min(2*wait, choreRetry) {
		err := d.try(ctx)
		if err == nil || ctx.Err() != nil {
			return
		}
		if errors.Is(err, program.ErrDamaged) && d.self.Site == d.Home {
			err = errHubLost
		}
		if err.Error() != complaint {
			complaint = err.Error()
			d.log.Warn(fmt.Sprintf("cannot fetch the binary %s: %s", d.id, complaint))
		}
		if !errors.Is(err, program.ErrDamaged) || d.store.Delete(ctx, d.id) != nil {
			d.set("", err)
		}
		if !pause.For(ctx, wait) {
			return
		}
	}
}

var errHubLost = diag.Errorf(diag.Pos{}, "the hub's copy of the program is damaged").WithHint("submit the program again, which mends it")

func (d *download) set(said string, failure error) {
	d.binaries.mu.Lock()
	defer d.binaries.mu.Unlock()
	d.said, d.failure = said, failure
}

// say tells how far the download is, and what holds it up.
func (d *download) say(stored *program.Stored, hitch string) {
	said := "fetching the program"
	if stored.Have > 0 {
		said += fmt.Sprintf(": %d%% of %s", 100*stored.Have/stored.Manifest.Chunks(), human.Bytes(stored.Manifest.Size()))
	}
	if hitch != "" {
		said += ", but " + hitch
	}
	d.set(said, nil)
}

// try ends with an ErrDamaged if the site's own copy is.
func (d *download) try(ctx context.Context) error {
	stored, err := d.store.Open(ctx, d.id)
	if err != nil {
		return err
	}
	if !stored.Whole() && d.self.Site == d.Home {
		return errHubLost
	}
	for moved := time.Now(); !stored.Whole(); {
		hitch := ""
		if d.DiskFull() {
			hitch = "the disk is full"
		} else if d.chosen() || time.Since(moved) > standInAfter {
			switch err := d.pull(ctx, stored); {
			case errors.Is(err, link.ErrNotConnected):
				hitch = "there is no link to " + d.Home
			case link.Expired(err): // It has waited for the budget.
			case err != nil && !errors.Is(err, broker.ErrConflict):
				return err
			case stored.Whole():
				continue
			}
		}
		if d.say(stored, hitch); !pause.For(ctx, downloadPoll) {
			return ctx.Err()
		}
		had := stored.Have
		if err := stored.Refresh(); err != nil {
			return err
		}
		if stored.Have != had {
			moved = time.Now()
		}
	}
	if size := stored.Manifest.Size(); d.DiskFull() || disk.Lacks(d.Settings.DataDir, 2*size) {
		return diag.Errorf(diag.Pos{}, "the disk of node %s has no room for the program's %s", d.self.Node, human.Bytes(size)).WithHint("make room")
	}
	return d.binaries.cache.Put(stored)
}

// chosen reports whether this is the one, of the live nodes that need the binary, to ask the hub.
func (d *download) chosen() bool {
	site := &d.Assignment().Site
	d.mu.Lock()
	live := slices.Clone(d.live)
	d.mu.Unlock()
	return d.self.Node == fleet.Owner(d.id, slices.DeleteFunc(live, func(name string) bool {
		n := site.Node(name)
		return name != d.self.Node && (n == nil || n.Revoked || n.NoPrograms || n.Platform != d.Offer.Platform)
	}))
}

// pull stores chunks from the hub until it has all, the disk is full, or something fails.
func (d *download) pull(ctx context.Context, stored *program.Stored) error {
	peer, release := d.links.open(d.Home)
	defer release()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	var asked []*link.Call
	for ahead := 1; !stored.Whole() && !d.DiskFull(); asked = asked[1:] {
		for len(asked) == 0 || len(asked) < ahead && stored.Have+len(asked) < stored.Manifest.Chunks() {
			asked = append(asked, d.ask(ctx, peer, stored.Have+len(asked)))
		}
		began := time.Now()
		if d.await(asked[0], stored); asked[0].Err != nil {
			return asked[0].Err
		}
		if ahead = 1; stored.Have > 0 && time.Since(began) < quickChunk {
			ahead = min(len(asked)+1, chunksAtOnce)
		}
		if err := stored.Add(asked[0].Reply); errors.Is(err, program.ErrDamaged) {
			return errHubLost
		} else if err != nil {
			return err
		}
		d.say(stored, "")
	}
	if stored.Whole() {
		d.log.Info(fmt.Sprintf("fetched the binary %s from %s", d.id, d.Home))
	}
	return nil
}

// await waits for a chunk, and says meanwhile if the budget holds it up.
func (d *download) await(call *link.Call, stored *program.Stored) {
	for {
		select {
		case <-call.Done:
			return
		case <-time.After(downloadPoll):
			d.say(stored, d.Meter.Why(topology.Normal))
		}
	}
}

func (d *download) ask(ctx context.Context, peer *link.Peer, chunk int) *link.Call {
	call := &link.Call{Done: make(chan struct{})}
	go func() {
		defer close(call.Done)
		ctx := link.WithPriority(ctx, topology.Normal)
		if peer.Meter() == nil { // Otherwise it may have to wait for the next day.
			var cancel func()
			ctx, cancel = context.WithTimeout(ctx, exchangeTime)
			defer cancel()
		}
		call.Reply, call.Err = peer.Ask(ctx, fleet.VerbChunk, fleet.Encode(fleet.Chunk{Binary: d.id, Number: chunk}))
	}()
	return call
}
