package rig

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strconv"
	"syscall"
	"testing"
	"time"
)

// A process is one run of a Broker.
type process struct {
	cmd      *exec.Cmd
	log      Buffer
	exited   chan struct{}
	expected bool // the test has seen it exit
}

var crashLine = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: )|goroutine \d+ \[running`)

func crashed(log string) bool { return crashLine.MatchString(log) }

func (p *process) over() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

func (p *process) wait(t testing.TB) int {
	t.Helper()
	p.expected = true
	select {
	case <-p.exited:
	case <-time.After(Patience):
		t.Error("the broker did not exit")
		_ = p.cmd.Process.Signal(syscall.SIGQUIT) // for the stacks
		defer time.AfterFunc(5*time.Second, func() { _ = p.cmd.Process.Kill() }).Stop()
		<-p.exited
	}
	return p.cmd.ProcessState.ExitCode()
}

func (p *process) finish(t testing.TB) {
	switch {
	case p.expected:
	case p.over():
		t.Errorf("the broker exited by itself: %v", p.cmd.ProcessState)
	default:
		_ = p.cmd.Process.Signal(syscall.SIGTERM) // the status tells if it was gone
		if p.wait(t) != 0 {
			t.Errorf("the broker answered SIGTERM with %v", p.cmd.ProcessState)
		}
	}
	log := p.log.String()
	if at := crashLine.FindStringIndex(log); at != nil {
		t.Errorf("the broker crashed or raced:\n%.8000s", log[max(0, at[0]-500):])
	} else if t.Failed() {
		t.Logf("the end of the broker's log:\n%s", log[max(0, len(log)-logTail):])
	}
}

// Resident is the broker's resident memory in bytes. The race detector
// multiplies it several times.
func (b *Broker) Resident() int64 {
	b.t.Helper()
	var size, resident int64
	if runtime.GOOS == "linux" {
		text, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", b.PID()))
		if _, scanErr := fmt.Sscan(string(text), &size, &resident); scanErr != nil {
			b.t.Fatal(err, scanErr)
		}
		return resident * int64(os.Getpagesize())
	}
	text, err := exec.Command("ps", "-o", "rss=", "-p", strconv.Itoa(b.PID())).Output()
	if _, scanErr := fmt.Sscan(string(text), &resident); scanErr != nil {
		b.t.Fatal(err, scanErr)
	}
	return resident << 10
}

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
