//go:build unix && !linux

package child

import "syscall"

// dieWithParent leaves it to the child, which exits when its channel ends.
func dieWithParent(*syscall.SysProcAttr) {}
