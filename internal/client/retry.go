package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/headwater/headwater/internal/api"
)

const (
	firstPause   = 100 * time.Millisecond
	longestPause = 2 * time.Second
)

// Unreachable is the error of a call to which the hub gave no whole answer.
type Unreachable struct {
	Addresses []string
	Err       error
	Hint      string // What to check.
}

func (e *Unreachable) Error() string {
	return fmt.Sprintf("no answer from the hub at %s: %v", strings.Join(e.Addresses, ", "), e.Err)
}

func (e *Unreachable) Unwrap() error { return e.Err }

// Passing reports whether a call's error may go away by itself.
func Passing(err error) bool {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		return refusal.Status == http.StatusServiceUnavailable
	}
	_, ok := errors.AsType[*Unreachable](err)
	return ok
}

// final marks a failure to read a reply that another attempt would not mend.
type final struct{ error }

// call makes attempts until one is answered, repeating is unsafe, or patience runs out.
func (c *Client) call(ctx context.Context, r *request) error {
	var firstFailure time.Time
	inDoubt := false // The hub may have acted on an attempt that failed.
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		sent, err := c.attempt(ctx, r)
		if err == nil {
			return nil
		}
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if last, ok := errors.AsType[final](err); ok {
			return last.error
		}
		refusal, answered := errors.AsType[*api.Error](err)
		if answered && !Passing(err) {
			if inDoubt && (refusal.Status == http.StatusNotFound || refusal.Status == http.StatusConflict) {
				refusal.Hint = "an earlier attempt, which got no clear answer, may have succeeded; check before trying again"
			}
			return err
		}
		inDoubt = inDoubt || sent && r.method != http.MethodGet
		if !answered {
			err = c.unreachable(err, inDoubt)
		}
		if sent && !answered && !r.repeatable {
			return err
		}
		if firstFailure.IsZero() {
			if firstFailure = time.Now(); c.Retrying != nil && c.Patience > 0 {
				c.Retrying(err)
			}
		}
		if time.Since(firstFailure) >= c.Patience {
			return err
		}
		c.Close() // Another of the hub's nodes may do better.
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause/2 + rand.N(pause/2)):
		}
	}
}

func (c *Client) unreachable(err error, inDoubt bool) *Unreachable {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	hint := "check that the hub is running, and that this machine can reach that address; --hub gives another"
	switch {
	case inDoubt:
		hint = "the hub may have carried out the request; check before repeating it"
	case c.proxy != nil:
		hint = "check that the hub is running, and that the proxy " + c.proxy.Redacted() + " can reach it; --proxy none dials it directly"
	}
	return &Unreachable{Addresses: c.addresses, Err: err, Hint: hint}
}

// attempt makes the request once. sent says whether it may have reached the hub.
func (c *Client) attempt(ctx context.Context, r *request) (sent bool, err error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	limit := c.silence + r.wait
	watchdog := time.AfterFunc(limit, func() { cancel(fmt.Errorf("it was silent for %s", limit)) })
	defer watchdog.Stop()
	moved := func() { watchdog.Reset(limit) }

	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	// The dialer chooses the address, and the pin vouches for the hub, so the host is only a name.
	request, err := http.NewRequestWithContext(ctx, r.method, "https://hub"+r.target, nil)
	if err != nil {
		return false, final{err}
	}
	request.Header.Set("Authorization", "Bearer "+c.token)
	if r.size > 0 {
		request.Body, request.ContentLength = io.NopCloser(watched{io.NewSectionReader(r.body, 0, r.size), moved}), r.size
		request.Header.Set("Content-Type", r.contentType)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return connected.Load(), err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return true, readError(response)
	}
	return true, r.read(watched{response.Body, moved})
}

// watched tells of each read that ends.
type watched struct {
	io.Reader
	moved func()
}

func (w watched) Read(p []byte) (int, error) {
	defer w.moved()
	return w.Reader.Read(p)
}
