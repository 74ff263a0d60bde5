// Package link joins a node to a hub over one connection, which carries asks both ways and the
// requests of channels towards the hub.
//
// The connection is a NATS client's. It enters an account of its own on the hub node's front
// server, which stores nothing. The only other client there is the hub's relay, which knows from the
// connection who is calling, and copies nothing but payloads to and from the hub's store.
package link

import (
	"errors"
	"fmt"
	"strings"
	"time"
)

const (
	// MaxBodyBytes is the size of the largest body of an ask, and of the largest reply.
	MaxBodyBytes = 16 << 20
	// MaxRequestBytes is the size of a channel's largest request, reply or notice.
	MaxRequestBytes = 33 << 10
	// MaxRequests is how many requests a link has on their way before it waits for replies.
	MaxRequests = 512

	maxNameBytes = 120 // Of a verb, a channel or a boot.
	maxTextBytes = 4 << 10
)

// The subjects on a link. A reply's subject is the number of its request.
const (
	subjectHello   = "h"
	subjectAsk     = "a"
	subjectPulse   = "p" // It only shows that the link is alive.
	subjectResume  = "r" // A pause has ended.
	subjectChannel = "c" // The channel's name follows.
	subjectPiece   = "k" // So does it here.
)

var (
	// ErrNotConnected is the cause of a failure for want of a link.
	ErrNotConnected = errors.New("not connected")
	// ErrClosed is the cause of a failure on what has been closed.
	ErrClosed = errors.New("it has been closed")

	errMalformed = errors.New("the other end sent a malformed message")
)

// Caller is the node at the far end of a link.
type Caller struct {
	// These are from its certificate.
	Site, Node, Key string
	Expires         time.Time

	Boot  string // From its hello.
	Addr  string
	Since time.Time
}

// Refusal is why a hub does not admit a caller. It reaches the caller whole.
type Refusal struct{ Code, Message string }

func (r *Refusal) Error() string { return r.Message }

// CheckChannel says why name cannot be a channel's.
func CheckChannel(name string) error {
	if name == "" || len(name) > maxNameBytes || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") != "" {
		return fmt.Errorf("a channel's name must have 1 to %d of a-z, 0-9 and '-', unlike %q", maxNameBytes, clip(name))
	}
	return nil
}

func clip(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxTextBytes)], "?")
}

func disconnected(cause error) error {
	if cause == nil || errors.Is(cause, ErrNotConnected) {
		return ErrNotConnected
	}
	return fmt.Errorf("%w: %w", ErrNotConnected, cause)
}

func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
