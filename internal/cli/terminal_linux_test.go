package cli

import (
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/headwater/headwater/internal/api"
	"github.com/headwater/headwater/internal/client/hubtest"
)

// sitting is a command on a pseudo-terminal, and its hub.
type sitting struct {
	*exec.Cmd
	t        *testing.T
	hub      *scriptedHub
	keyboard *os.File
	screen   string
}

func sit(t *testing.T, replies []string, args ...string) *sitting {
	t.Parallel()
	s := &sitting{t: t, hub: &scriptedHub{replies: replies}}
	hub, err := hubtest.Start(s.hub)
	require.NoError(t, err)
	t.Cleanup(hub.Close)
	if s.keyboard, err = os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0); err != nil {
		t.Skipf("no pseudo-terminal: %v", err)
	}
	t.Cleanup(func() { s.keyboard.Close() })
	require.NoError(t, unix.IoctlSetPointerInt(int(s.keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(s.keyboard.Fd()), unix.TIOCGPTN)
	require.NoError(t, err)
	device, err := os.OpenFile("/dev/pts/"+strconv.Itoa(int(number)), os.O_RDWR|unix.O_NOCTTY, 0)
	require.NoError(t, err)
	defer device.Close()

	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	t.Cleanup(cancel)
	s.Cmd = exec.CommandContext(ctx, "headwater", args...)
	s.Stdin, s.Stdout, s.Stderr, s.Dir = device, device, device, t.TempDir()
	s.Env = []string{tokenVariable + "=" + hub.Token(api.Admin).String()}
	require.NoError(t, os.WriteFile(filepath.Join(s.Dir, "p.sql"), []byte("SELECT 1;"), 0o600))
	require.NoError(t, s.Start())
	return s
}

func (s *sitting) await(text string) {
	for buffer := make([]byte, 4096); !strings.Contains(s.screen, text); {
		n, err := s.keyboard.Read(buffer)
		require.NoError(s.t, err, "%q never came:\n%s", text, s.screen)
		s.screen += string(buffer[:n])
	}
}

func (s *sitting) exitStatus() int {
	_, _ = io.Copy(io.Discard, s.keyboard) // It ends with EIO when the command does.
	_ = s.Wait()
	return s.ProcessState.ExitCode()
}

func TestWhatCannotBeUndoneIsConfirmed(t *testing.T) {
	t.Parallel()
	const interrupt = "Ctrl-C"
	for _, c := range []struct {
		command, effect, typed string
		status, requests       int
	}{
		{"submit p.sql", "state-fresh", "Yes\n", 0, 2},
		{"submit p.sql", "state-fresh", "\n", 1, 1},
		{"submit p.sql", "state-fresh", interrupt, 1, 1},
		{"submit p.sql --yes", "state-fresh", "", 0, 2},
		{"submit p.sql", "state-kept", "", 0, 2},
		{"sites retire lyon", "", "y\n", 0, 1},
		{"sites retire lyon", "", "\x04", 1, 0},
		{"stop p --delete", "", "no\n", 1, 0},
		{"stop p", "", "", 0, 1},
	} {
		t.Run(c.command, func(t *testing.T) {
			reply := `200 {"effect":"` + c.effect + `"}`
			s := sit(t, []string{reply, reply}, strings.Fields(c.command)...)
			if c.typed != "" {
				s.await("[y/N] ")
			}
			if c.typed == interrupt {
				require.NoError(t, s.Process.Signal(os.Interrupt))
			} else if c.typed != "" {
				_, err := s.keyboard.WriteString(c.typed)
				require.NoError(t, err)
			}
			require.Equal(t, c.status, s.exitStatus())
			require.Equal(t, c.requests, strings.Count(s.hub.asked(), "\n"))
		})
	}
}

func TestTailShowsATableUntilCtrlC(t *testing.T) {
	waiting := slices.Repeat([]string{`200 {"cursor":"a"}`}, 1000)
	s := sit(t, append([]string{`200 {"rows":[{"item":"tea","n":3}],"cursor":"a"}`}, waiting...), "tail", "p")
	s.await("item  n\r\n────  ─\r\ntea   3\r\n")
	require.NoError(t, s.Process.Signal(os.Interrupt))
	require.Zero(t, s.exitStatus())
}
