// Package post carries letters between the tasks of one pipeline at different sites. Unlike a frame, a
// letter is stored nowhere, and may be lost.
package post

import (
	"context"

	"github.com/headwater/headwater/internal/topology"
)

// MaxLetterBytes is the size of the largest letter.
const MaxLetterBytes = 16 << 20

// Post is one task's end. A site's name stands for one task there: the receiver, or a member of its circle.
type Post interface {
	// Send queues a letter, which it keeps, and never waits. Those to one site arrive in order and at
	// most once. After one that may not have, Next gives a Lost event.
	Send(to string, letter []byte)
	// Next waits for an event. One goroutine at a time may call it.
	Next(ctx context.Context) (Event, error)
}

// Kind says what an event tells.
type Kind uint8

// The kinds of event.
const (
	// Letter is one from Site.
	Letter Kind = iota
	// Lost says that a letter to Site may not have arrived, or that a link with it has broken.
	Lost
	// Roster gives the members of the task's circle, or a receiver's pools: first of all, and again when they change.
	Roster
)

// Event is what a Post tells its task.
type Event struct {
	Kind    Kind
	Site    string
	Letter  []byte
	Members []topology.Member
	// Pools are the sets of a receiver's senders that may send each other's partials.
	Pools [][]string
}
