//go:build unix

package child

import (
	"os"
	"os/exec"
	"syscall"
)

// bequeath gives a command two files, and returns their numbers there. The command gets a process
// group of its own, so that a Ctrl-C reaches only the agent, and kill also what it has started.
func bequeath(command *exec.Cmd, in, out *os.File) string {
	command.ExtraFiles = []*os.File{in, out}
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(command.SysProcAttr)
	return "3 4"
}

func inherited(number uintptr) *os.File {
	syscall.CloseOnExec(int(number))
	_ = syscall.SetNonblock(int(number), true) // Only so that waiting takes no thread.
	return os.NewFile(number, "channel")
}

func kill(p *os.Process) {
	_ = syscall.Kill(-p.Pid, syscall.SIGKILL) // They may all have ended.
	_ = p.Kill()
}
