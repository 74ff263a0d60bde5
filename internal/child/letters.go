package child

import (
	"context"
	"fmt"

	"github.com/headwater/headwater/internal/fleet"
	"github.com/headwater/headwater/internal/post"
)

// letters stands, in the child, for the task's post.Post. A message about a letter or event has the
// site's name at the start of its body, and that name's length in the low half of its number.
type letters struct {
	*channel
	on uint32
}

func (c *channel) openPost() (post.Post, error) {
	opened, err := c.ask(message{verb: verbOpenPost})
	return letters{c, opened.on}, err
}

func (l letters) Send(to string, letter []byte) {
	m := wrap(post.Event{Site: to, Letter: letter})
	m.verb, m.on = verbLetter, l.on
	l.send(m)
}

func (l letters) Next(ctx context.Context) (post.Event, error) {
	reply, err := l.call(ctx, message{verb: verbNextEvent, on: l.on})
	if err != nil {
		return post.Event{}, err
	}
	return unwrap(reply)
}

func wrap(e post.Event) message {
	if e.Kind == post.Roster {
		e.Letter = fleet.Encode(e)
	}
	return message{number: uint64(e.Kind)<<32 | uint64(len(e.Site)), body: append([]byte(e.Site), e.Letter...)}
}

func unwrap(m message) (e post.Event, err error) {
	size := uint32(m.number)
	if int64(size) > int64(len(m.body)) {
		return e, fmt.Errorf("a letter between a program and its node is malformed; %s", sameRelease)
	}
	switch e.Kind, e.Site = post.Kind(m.number>>32), string(m.body[:size]); e.Kind {
	case post.Letter:
		e.Letter = m.body[size:]
	case post.Roster:
		return fleet.Decode[post.Event](m.body[size:])
	}
	return e, nil
}

// servePost is the agent's side.
func (s *service) servePost(ctx context.Context, m message) (message, error) {
	switch m.verb {
	case verbOpenPost:
		p, err := s.stores.Post()
		return s.open(p, nil), err
	case verbLetter:
		e, err := unwrap(m)
		if err == nil {
			find[post.Post](s, m).Send(e.Site, e.Letter)
		}
		return message{}, err
	default:
		e, err := find[post.Post](s, m).Next(ctx)
		return wrap(e), err
	}
}
