package cli

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/client/hubtest"
)

var rewrite = flag.Bool("rewrite", false, "rewrite the files that cmp checks in testdata/script; read the diff")

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"headwater": func() { os.Exit(Main()) }})
}

// scriptedHub answers each request with the next of its replies, and notes what was asked.
type scriptedHub struct {
	sync.Mutex
	replies  []string // A status and a body. The status "cut" breaks off after the body.
	requests strings.Builder
}

func (h *scriptedHub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	reply := h.next(strings.TrimSpace(fmt.Sprintf("%s %s %s", r.Method, r.URL, body)))
	word, text, _ := strings.Cut(reply, " ")
	if status, err := strconv.Atoi(word); err == nil {
		w.WriteHeader(status)
	}
	_, _ = io.WriteString(w, text)
	if word == "cut" {
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}
}

func (h *scriptedHub) next(request string) (reply string) {
	h.Lock()
	defer h.Unlock()
	fmt.Fprintln(&h.requests, request)
	if len(h.replies) == 0 {
		return `500 {"error":"the script has no more replies"}`
	}
	reply, h.replies = h.replies[0], h.replies[1:]
	return reply
}

func (h *scriptedHub) add(reply string) {
	h.Lock()
	defer h.Unlock()
	h.replies = append(h.replies, reply)
}

// asked returns the requests since it was last called.
func (h *scriptedHub) asked() string {
	h.Lock()
	defer h.Unlock()
	defer h.requests.Reset()
	return h.requests.String()
}

// TestScript runs the commands against a hub's port, behind which each script supplies the replies.
func TestScript(t *testing.T) {
	type hubKey struct{}
	hubOf := func(ts *testscript.TestScript) *scriptedHub { return ts.Value(hubKey{}).(*scriptedHub) }
	testscript.Run(t, testscript.Params{
		Dir: "testdata/script", UpdateScripts: *rewrite, RequireExplicitExec: true, RequireUniqueNames: true,
		Setup: func(env *testscript.Env) error {
			script := &scriptedHub{}
			hub, err := hubtest.Start(script)
			if err != nil {
				return err
			}
			env.Defer(hub.Close)
			env.Values[hubKey{}] = script
			admin := hub.Token(api.Admin)
			env.Setenv(tokenVariable, admin.String())
			env.Setenv("HUB", admin.Addresses[0])
			env.Setenv("JOIN", hub.Token(api.Join).String())
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			admin.Addresses = nil
			env.Setenv("NOWHERE", admin.String())
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"reply": func(ts *testscript.TestScript, _ bool, args []string) { hubOf(ts).add(strings.Join(args, " ")) },
			"asked": func(ts *testscript.TestScript, _ bool, _ []string) { fmt.Fprint(ts.Stdout(), hubOf(ts).asked()) },
			"write": func(ts *testscript.TestScript, _ bool, args []string) {
				text, err := strconv.Unquote(`"` + args[1] + `"`)
				ts.Check(err)
				ts.Check(os.WriteFile(ts.MkAbs(args[0]), []byte(text), 0o600))
			},
			"free-port": func(ts *testscript.TestScript, _ bool, args []string) {
				listener, err := net.Listen("tcp", "127.0.0.1:0")
				ts.Check(err)
				ts.Setenv(args[0], listener.Addr().String())
				ts.Check(listener.Close())
			},
			"await": func(ts *testscript.TestScript, _ bool, args []string) {
				for deadline := time.Now().Add(3 * time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
					if _, err := os.Stat(ts.MkAbs(args[0])); err == nil {
						return
					}
				}
				ts.Fatalf("%s never came", args[0])
			},
			"mode": func(ts *testscript.TestScript, _ bool, args []string) {
				info, err := os.Stat(ts.MkAbs(args[0]))
				ts.Check(err)
				fmt.Fprintln(ts.Stdout(), info.Mode())
			},
			"status": func(ts *testscript.TestScript, _ bool, args []string) {
				status := 0
				err := ts.Exec(args[1], args[2:]...)
				if exit, ok := errors.AsType[*exec.ExitError](err); ok {
					status, err = exit.ExitCode(), nil
				}
				if ts.Check(err); strconv.Itoa(status) != args[0] {
					ts.Fatalf("exit status %d, want %s", status, args[0])
				}
			},
		},
	})
}
