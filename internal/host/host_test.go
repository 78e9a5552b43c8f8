package host

import (
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestCPUTimeAgreesWithRusage(t *testing.T) {
	rusage := func() time.Duration {
		var usage syscall.Rusage
		if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
			t.Fatal(err)
		}
		return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	}
	before := rusage()
	for before < 200*time.Millisecond {
		before = rusage()
	}
	const slack = 20 * time.Millisecond
	got, err := CPUTime(os.Getpid())
	if after := rusage(); err != nil || got < before-slack || got > after+slack {
		t.Errorf("got %v, %v; want %v to %v", got, err, before, after)
	}
}

func TestResidentCountsTouchedPages(t *testing.T) {
	before, err := Resident(os.Getpid())
	if err != nil {
		t.Fatal(err)
	}
	// Mapped afresh: the heap might hand out pages that are resident already.
	block, err := syscall.Mmap(-1, 0, 32<<20, syscall.PROT_WRITE|syscall.PROT_READ, syscall.MAP_ANON|syscall.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = syscall.Munmap(block) }()
	for i := 0; i < len(block); i += 4096 {
		block[i] = 1
	}
	after, err := Resident(os.Getpid())
	if err != nil || after-before < 24<<20 {
		t.Errorf("grew by %d bytes, %v", after-before, err)
	}
}

func TestChildIsBornPinned(t *testing.T) {
	cpus := CPUs()
	if len(cpus) < 2 {
		t.Skip("pinning needs Linux and two CPUs")
	}
	last := cpus[len(cpus)-1]
	var out strings.Builder
	cmd := exec.Command("grep", "Cpus_allowed_list", "/proc/self/status")
	cmd.Stdout = &out
	if err := StartChild(cmd, []int{last}); err != nil {
		t.Fatal(err)
	}
	if err := cmd.Wait(); err != nil || !strings.HasSuffix(out.String(), "\t"+strconv.Itoa(last)+"\n") {
		t.Errorf("the child saw %q, %v", out.String(), err)
	}
}
