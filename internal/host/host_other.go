//go:build !linux

package host

import (
	"context"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"
)

func ps(field string, pid int) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	out, err := exec.CommandContext(ctx, "ps", "-o", field+"=", "-p", strconv.Itoa(pid)).Output()
	if err != nil {
		return "", fmt.Errorf("read the %s of process %d with ps: %w", field, pid, err)
	}
	return strings.TrimSpace(string(out)), nil
}

// CPUTime returns a process's user and system time, to 10 ms.
func CPUTime(pid int) (time.Duration, error) {
	text, err := ps("time", pid) // minutes:seconds.hundredths
	if err != nil {
		return 0, err
	}
	return time.ParseDuration(strings.Replace(text, ":", "m", 1) + "s")
}

// Resident returns a process's resident memory in bytes.
func Resident(pid int) (int64, error) {
	text, err := ps("rss", pid)
	if err != nil {
		return 0, err
	}
	kib, err := strconv.ParseInt(text, 10, 64)
	return kib << 10, err
}

// InMemory reports whether dir is known to be on a file system whose syncs do nothing.
func InMemory(string) bool { return false }

// CPUs returns none, since processes cannot be pinned here.
func CPUs() []int { return nil }

// Confine does nothing here.
func Confine([]int) error { return nil }

// StartChild starts cmd in this process's group, so that a terminal's signals
// reach it too.
func StartChild(cmd *exec.Cmd, _ []int) error { return cmd.Start() }
