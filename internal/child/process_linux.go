package child

import "syscall"

// dieWithParent covers a child that cannot notice the end of its channel, as it is frozen or has not
// begun to serve.
func dieWithParent(attributes *syscall.SysProcAttr) { attributes.Pdeathsig = syscall.SIGKILL }
