package rig

import (
	"os/exec"
	"syscall"
)

// dieWithParent leaves no broker behind when a test run times out or panics.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
