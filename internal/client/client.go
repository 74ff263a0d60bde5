// Package client calls a hub's HTTP API.
package client

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/gate"
	"github.com/headwater/headwater/internal/identity"
)

// DefaultPatience is longer than a hub takes to elect a leader.
const DefaultPatience = 20 * time.Second

const (
	restoreWait    = 10 * time.Minute // For the hub to check a large archive.
	defaultSilence = 30 * time.Second
	maxReplyBytes  = 64 << 20
	maxErrorBytes  = 64 << 10
)

// Client calls one hub. Concurrent use is safe.
type Client struct {
	// Patience is how long a call goes on trying after its first failure.
	Patience time.Duration
	// Retrying, if not nil, is told of a call's first failure, if it is to be tried again.
	Retrying func(error)

	silence   time.Duration // An attempt fails once no byte has moved for this long.
	http      *http.Client
	token     string
	addresses []string
	proxy     *url.URL
}

// New returns a client of the token's hub, at addresses or, if there are none, at the token's.
// judgeTime says whether this machine's clock may refuse the hub's certificate.
func New(token identity.Token, addresses []string, d gate.Dialer, judgeTime bool) *Client {
	if len(addresses) == 0 {
		addresses = token.Addresses
	}
	addresses = slices.Compact(slices.Sorted(slices.Values(addresses)))
	h := d.Client(addresses, identity.PinnedTLS(token.Pin, token.Hub, judgeTime))
	return &Client{Patience: DefaultPatience, silence: defaultSilence, http: h, token: token.String(), addresses: addresses, proxy: d.Proxy}
}

// Close drops the connections that are kept for further calls.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Do sends body, as JSON unless it is nil, to a route of package api whose wildcards args fill in
// order. It decodes the answer into reply, unless that is nil. The hub's errors are *api.Error.
func (c *Client) Do(ctx context.Context, route string, args []string, query url.Values, body, reply any) error {
	r, err := newRequest(route, args, query)
	if err != nil {
		return err
	}
	if body != nil {
		var text bytes.Buffer
		encoder := json.NewEncoder(&text)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(body); err != nil {
			return fmt.Errorf("encoding the request: %w", err)
		}
		r.body, r.size, r.contentType = bytes.NewReader(text.Bytes()), int64(text.Len()), "application/json"
	}
	r.repeatable, r.read = repeatable(route, body), readJSON(reply)
	return c.call(ctx, r)
}

// Backup copies the hub's archive to w, and returns its size. After an error, w holds no backup.
func (c *Client) Backup(ctx context.Context, w io.Writer) (size int64, err error) {
	r, err := newRequest(api.RouteBackup, nil, nil)
	if err != nil {
		return 0, err
	}
	r.repeatable = true
	r.read = func(archive io.Reader) error {
		if size, err = io.Copy(w, archive); err != nil {
			return final{fmt.Errorf("the backup broke off after %d bytes: %w", size, err)}
		}
		return nil
	}
	err = c.call(ctx, r)
	return size, err
}

// Restore sends an archive of size bytes to an empty hub, and decodes an api.Restored into reply.
func (c *Client) Restore(ctx context.Context, archive io.ReaderAt, size int64, reply any) error {
	r, err := newRequest(api.RouteRestore, nil, nil)
	if err != nil {
		return err
	}
	r.body, r.size, r.contentType, r.read = archive, size, "application/octet-stream", readJSON(reply)
	r.wait = restoreWait
	return c.call(ctx, r)
}

// request is a call, which may take several attempts.
type request struct {
	method, target string
	body           io.ReaderAt
	size           int64
	contentType    string
	wait           time.Duration // For which the hub may hold it on purpose.
	repeatable     bool          // Doing it twice is the same as doing it once.
	read           func(io.Reader) error
}

func newRequest(route string, args []string, query url.Values) (*request, error) {
	method, pattern, _ := strings.Cut(route, " ")
	if strings.Count(pattern, "{") != len(args) {
		panic(fmt.Sprintf("client: %d arguments for %s", len(args), route))
	}
	segments := strings.Split(pattern, "/")
	for i, segment := range segments {
		if !strings.HasPrefix(segment, "{") {
			continue
		}
		if strings.Trim(args[0], "./") == "" { // It would name another route.
			return nil, diag.Errorf(diag.Pos{}, "the %s cannot be %q", strings.Trim(segment, "{}"), args[0])
		}
		segments[i], args = url.PathEscape(args[0]), args[1:]
	}
	r := &request{method: method, target: strings.Join(segments, "/")}
	if len(query) > 0 {
		r.target += "?" + query.Encode()
	}
	if seconds, err := strconv.Atoi(query.Get("wait")); err == nil && seconds > 0 {
		r.wait = min(time.Duration(seconds)*time.Second, api.MaxWait)
	}
	return r, nil
}

func repeatable(route string, body any) bool {
	if s, ok := body.(*api.Submission); ok {
		body = *s
	}
	if s, ok := body.(api.Submission); ok { // Two steps back are not one.
		return s.Rollback >= 0 || s.DryRun || s.IfVersion != nil
	}
	return route != api.RouteNewToken
}

func readJSON(reply any) func(io.Reader) error {
	return func(body io.Reader) error {
		text, err := io.ReadAll(io.LimitReader(body, maxReplyBytes+1))
		switch {
		case err != nil:
			return err
		case len(text) > maxReplyBytes:
			return final{fmt.Errorf("the hub's reply is over the limit of %d MiB; ask for less", maxReplyBytes>>20)}
		case reply == nil:
			return nil
		}
		if err := json.Unmarshal(text, reply); err != nil {
			return final{fmt.Errorf("cannot read the hub's reply (check that it runs a version like this one): %w", err)}
		}
		return nil
	}
}

// readError reads a reply whose status is not 200.
func readError(response *http.Response) *api.Error {
	var refusal api.Error
	if json.NewDecoder(io.LimitReader(response.Body, maxErrorBytes)).Decode(&refusal) != nil || refusal.Message == "" {
		refusal = api.Error{Message: "the hub answered " + response.Status, Hint: "check that it runs a version like this one, and see its log"}
	}
	refusal.Status = response.StatusCode
	return &refusal
}
