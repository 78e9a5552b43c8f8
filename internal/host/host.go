// Package host measures and places processes on this machine.
package host

import (
	"fmt"
	"syscall"
)

// RaiseDescriptorLimit lifts this process's limit on open files as far as it
// goes, for its children too, and returns it.
func RaiseDescriptorLimit() (int, error) {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return 0, fmt.Errorf("read the descriptor limit: %w", err)
	}
	// Go has raised it already, but hands children the old value unless the
	// program sets it itself.
	if err := syscall.Setrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return 0, fmt.Errorf("set the descriptor limit: %w", err)
	}
	return int(min(limit.Cur, 1<<30)), nil
}
