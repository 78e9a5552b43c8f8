package host

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// CPUTime returns the user and system time of all of a process's threads,
// living and ended, to the nanosecond.
func CPUTime(pid int) (time.Duration, error) {
	const schedulerClock = 2 // as clock_getcpuclockid(3) encodes it
	var now unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &now); err != nil {
		if errors.Is(err, unix.EINVAL) {
			err = unix.ESRCH
		}
		return 0, fmt.Errorf("read the CPU time of process %d: %w", pid, err)
	}
	return time.Duration(now.Nano()), nil
}

// Resident returns a process's resident memory in bytes.
func Resident(pid int) (int64, error) {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", pid))
	var size, pages int64
	if err == nil {
		_, err = fmt.Sscan(string(text), &size, &pages)
	}
	if err != nil {
		return 0, fmt.Errorf("read the memory of process %d: %w", pid, err)
	}
	return pages * int64(os.Getpagesize()), nil
}

// InMemory reports whether dir is on a file system whose syncs do nothing.
func InMemory(dir string) bool {
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return false
	}
	kind := uint32(fs.Type)
	return kind == unix.TMPFS_MAGIC || kind == unix.RAMFS_MAGIC
}

// CPUs lists the CPUs that this process may use, or none where it cannot be pinned.
func CPUs() []int {
	var set unix.CPUSet
	if unix.SchedGetaffinity(0, &set) != nil {
		return nil
	}
	var cpus []int
	for cpu := 0; len(cpus) < set.Count(); cpu++ {
		if set.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

func cpuSet(cpus []int) *unix.CPUSet {
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	return &set
}

// Confine moves every thread of this process to the given CPUs.
func Confine(cpus []int) error {
	runtime.GOMAXPROCS(len(cpus))
	// A thread may be born, with its parent's old CPUs, during a pass.
	moved := map[int]bool{}
	for before := -1; len(moved) > before; {
		before = len(moved)
		threads, err := os.ReadDir("/proc/self/task")
		if err != nil {
			return fmt.Errorf("pin the load: %w", err)
		}
		for _, thread := range threads {
			id, err := strconv.Atoi(thread.Name())
			if err == nil {
				err = unix.SchedSetaffinity(id, cpuSet(cpus))
			}
			if err != nil && !errors.Is(err, unix.ESRCH) {
				return fmt.Errorf("pin the load: %w", err)
			}
			moved[id] = true
		}
	}
	return nil
}

// StartChild starts cmd on the given CPUs (any, if there are none), so that it
// sees only those from its first instruction. It takes over the calling
// goroutine's thread: the child is killed when that goroutine ends, or this
// process does, however it ends.
func StartChild(cmd *exec.Cmd, cpus []int) error {
	runtime.LockOSThread()
	if len(cpus) > 0 {
		if err := unix.SchedSetaffinity(0, cpuSet(cpus)); err != nil {
			return fmt.Errorf("pin the broker: %w", err)
		}
	}
	// Its own process group keeps Ctrl-C from looking like a crash.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	return cmd.Start()
}
