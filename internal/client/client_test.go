package client

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/client/hubtest"
	"github.com/headwater/headwater/internal/diag"
	"github.com/headwater/headwater/internal/gate"
)

func start(t *testing.T, handle http.HandlerFunc) (*hubtest.Hub, *Client) {
	t.Parallel()
	hub, err := hubtest.Start(handle)
	require.NoError(t, err)
	t.Cleanup(hub.Close)
	c := New(hub.Token(api.Admin), nil, gate.Dialer{}, true)
	c.Patience = 5 * time.Minute
	t.Cleanup(c.Close)
	return hub, c
}

// inTurn answers each request with the next handler, and counts them. The last one stays.
func inTurn(count *atomic.Int32, handlers ...http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) { handlers[min(int(count.Add(1)), len(handlers))-1](w, r) }
}

func reply(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func hangUp(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

func breakOff(w http.ResponseWriter, r *http.Request) {
	_, _ = io.WriteString(w, `{"site":`)
	_ = http.NewResponseController(w).Flush()
	hangUp(w, r)
}

var healthy = reply(http.StatusOK, `{"site":"hub"}`)

func TestARequestArrivesAsItWasGiven(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc(api.RouteSubmit, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		assert.NoError(t, json.NewEncoder(w).Encode([]string{r.PathValue("name"), r.FormValue("q"), string(body), r.Header.Get("Authorization")}))
	})
	hub, _ := start(t, mux.ServeHTTP)
	token := hub.Token(api.Admin)
	for _, d := range []gate.Dialer{{}, {WebSocket: true}} {
		c := New(token, nil, d, true)
		defer c.Close()
		for _, name := range []string{"totals", "a/../b", "é ?#%2F", "../stop"} {
			var got []string
			require.NoError(t, c.Do(t.Context(), api.RouteSubmit, []string{name}, url.Values{"q": {"a&b"}}, api.Submission{SQL: "a < b"}, &got))
			require.Equal(t, []string{name, "a&b", `{"sql":"a < b"}` + "\n", "Bearer " + token.String()}, got)
		}
		for _, name := range []string{"", ".", "..", "/"} {
			var mistake *diag.Error
			require.ErrorAs(t, c.Do(t.Context(), api.RouteSubmit, []string{name}, nil, nil, nil), &mistake)
		}
	}
}

func TestWhatIsTriedAgain(t *testing.T) {
	t.Parallel()
	busy, version := reply(http.StatusServiceUnavailable, `{"error":"no manager"}`), 2
	for name, c := range map[string]struct {
		route    string
		body     any
		first    http.HandlerFunc
		requests int32
		err      string
	}{
		"busy":              {api.RouteNewToken, nil, busy, 2, ""},
		"hung up":           {api.RouteSites, nil, hangUp, 2, ""},
		"broken off":        {api.RouteSites, nil, breakOff, 2, ""},
		"guarded rollback":  {api.RouteSubmit, api.Submission{Rollback: -1, IfVersion: &version}, hangUp, 2, ""},
		"bare rollback":     {api.RouteSubmit, &api.Submission{Rollback: -1}, hangUp, 1, "no answer"},
		"token in doubt":    {api.RouteNewToken, nil, hangUp, 1, "no answer"},
		"refused":           {api.RouteSites, nil, reply(http.StatusForbidden, `{"error":"read-only"}`), 1, "read-only"},
		"refused, not JSON": {api.RouteSites, nil, reply(http.StatusNotFound, "404 page not found"), 1, "the hub answered 404 Not Found"},
		"not JSON":          {api.RouteSites, nil, reply(http.StatusOK, "<html>"), 1, "cannot read the hub's reply"},
		"redirected":        {api.RouteSites, nil, http.RedirectHandler("/v1/health", http.StatusFound).ServeHTTP, 1, "302"},
	} {
		t.Run(name, func(t *testing.T) {
			var requests atomic.Int32
			_, client := start(t, inTurn(&requests, c.first, healthy))
			var told int32
			client.Retrying = func(error) { told++ }
			var health api.Health
			err := client.Do(t.Context(), c.route, []string{"p"}[:strings.Count(c.route, "{")], nil, c.body, &health)
			if c.err == "" {
				require.NoError(t, err)
				require.Equal(t, "hub", health.Site)
			} else {
				require.ErrorContains(t, err, c.err)
			}
			require.Equal(t, c.requests, requests.Load())
			require.Equal(t, c.requests-1, told)
		})
	}
}

func TestAConflictAfterALostAnswerSaysSo(t *testing.T) {
	_, c := start(t, inTurn(new(atomic.Int32), hangUp, reply(http.StatusConflict, `{"error":"it is at version 3"}`)))
	var refusal *api.Error
	require.ErrorAs(t, c.Do(t.Context(), api.RouteSubmit, []string{"p"}, nil, api.Submission{SQL: "x"}, nil), &refusal)
	require.Equal(t, http.StatusConflict, refusal.Status)
	require.Contains(t, refusal.Hint, "may have succeeded")
}

func TestACallMovesToAnotherNode(t *testing.T) {
	hub, _ := start(t, reply(http.StatusServiceUnavailable, `{"error":"no quorum"}`))
	require.NoError(t, hub.AddNode(healthy))
	c := New(hub.Token(api.Admin), nil, gate.Dialer{}, true)
	defer c.Close()
	c.Patience = 5 * time.Minute
	require.NoError(t, c.Do(t.Context(), api.RouteHealth, nil, nil, nil, nil))
}

func TestASilentHubIsGivenUp(t *testing.T) {
	_, c := start(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	c.silence, c.Patience = 50*time.Millisecond, 100*time.Millisecond
	err := c.Do(t.Context(), api.RouteHealth, nil, nil, nil, nil)
	require.ErrorContains(t, err, "silent for 50ms")
	require.True(t, Passing(err))
}

func TestCancellingEndsTheRetries(t *testing.T) {
	_, c := start(t, hangUp)
	ctx, cancel := context.WithCancel(t.Context())
	c.Retrying = func(error) { cancel() }
	require.ErrorIs(t, c.Do(ctx, api.RouteHealth, nil, nil, nil, nil), context.Canceled)
}

func TestAnotherFleetNeverSeesTheToken(t *testing.T) {
	var requests atomic.Int32
	other, _ := start(t, inTurn(&requests, healthy))
	own, err := hubtest.Start(healthy)
	require.NoError(t, err)
	defer own.Close()
	c := New(own.Token(api.Admin), other.Token(api.Admin).Addresses, gate.Dialer{}, true)
	c.Patience = 0
	require.ErrorContains(t, c.Do(t.Context(), api.RouteHealth, nil, nil, nil, nil), "another fleet")
	require.Zero(t, requests.Load())
}

func TestABackupThatBreaksOffIsNotBegunAgain(t *testing.T) {
	var requests atomic.Int32
	_, c := start(t, inTurn(&requests, hangUp, breakOff, healthy))
	var archive bytes.Buffer
	_, err := c.Backup(t.Context(), &archive)
	require.ErrorContains(t, err, "broke off after 8 bytes")
	require.EqualValues(t, 2, requests.Load())
}

func TestARestoreIsSentWholeEachTime(t *testing.T) {
	archive := bytes.Repeat([]byte("archive "), 1<<17)
	taking := func(then http.HandlerFunc) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			got, err := io.ReadAll(r.Body)
			assert.NoError(t, err)
			assert.True(t, bytes.Equal(archive, got))
			then(w, r)
		}
	}
	_, c := start(t, inTurn(new(atomic.Int32), taking(reply(http.StatusServiceUnavailable, `{"error":"starting"}`)), taking(healthy)))
	var restored api.Restored
	require.NoError(t, c.Restore(t.Context(), bytes.NewReader(archive), int64(len(archive)), &restored))
	require.Equal(t, "hub", restored.Site)
}

func TestARestoreThatIsRefusedUnreadSaysWhy(t *testing.T) {
	_, c := start(t, reply(http.StatusConflict, `{"error":"the hub is not empty"}`))
	archive := make([]byte, 32<<20)
	err := c.Restore(t.Context(), bytes.NewReader(archive), int64(len(archive)), nil)
	_, answered := errors.AsType[*api.Error](err)
	require.True(t, answered, "%v", err)
	require.EqualError(t, err, "the hub is not empty")
}
