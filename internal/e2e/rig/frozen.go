package rig

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
)

// frozen reports whether every thread of a process has taken its SIGSTOP,
// which may be well after it was sent. Without /proc it says yes.
func frozen(pid int) bool {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/stat", pid))
	for _, path := range threads {
		if stat, err := os.ReadFile(path); err == nil && !bytes.Contains(stat, []byte(") T ")) {
			return false
		}
	}
	return true
}
