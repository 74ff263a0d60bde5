package child

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// bequeath gives a command two files, and returns their handles. The command gets a process group of
// its own, so that a Ctrl-C reaches only the agent.
func bequeath(command *exec.Cmd, in, out *os.File) string {
	handles := []syscall.Handle{syscall.Handle(in.Fd()), syscall.Handle(out.Fd())}
	for _, handle := range handles {
		_ = syscall.SetHandleInformation(handle, syscall.HANDLE_FLAG_INHERIT, syscall.HANDLE_FLAG_INHERIT) // Start would fail too.
	}
	command.SysProcAttr = &syscall.SysProcAttr{AdditionalInheritedHandles: handles, CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
	return fmt.Sprint(in.Fd(), out.Fd())
}

func inherited(handle uintptr) *os.File {
	syscall.CloseOnExec(syscall.Handle(handle))
	return os.NewFile(handle, "channel")
}

func kill(p *os.Process) { _ = p.Kill() } // It may have ended.
