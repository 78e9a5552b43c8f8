package chaos

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// Each fault ends before it returns.
var faults = map[string]func(r *run, victim *rig.Node){
	"kill": func(r *run, n *rig.Node) {
		n.Kill()
		r.outlast()
		r.restart(n)
	},
	"stall": func(r *run, n *rig.Node) {
		n.Signal(syscall.SIGSTOP)
		r.outlast()
		n.Signal(syscall.SIGCONT)
	},
	"partition": func(r *run, n *rig.Node) {
		r.cluster.Partition(n)
		r.outlast()
		r.cluster.Heal()
	},
	"one-way": func(r *run, n *rig.Node) {
		deaf, others := r.random.IntN(2) == 0, slices.DeleteFunc(slices.Clone(r.cluster.Nodes), func(o *rig.Node) bool { return o == n })
		for _, other := range others[:1+r.random.IntN(len(others))] {
			if deaf {
				r.cluster.Cut(other, n)
			} else {
				r.cluster.Cut(n, other)
			}
		}
		r.outlast()
		r.cluster.Heal()
	},
	"sever": func(r *run, _ *rig.Node) { r.cluster.Sever() },
	"restart-all": func(r *run, _ *rig.Node) {
		for _, n := range r.cluster.Nodes {
			n.Signal(syscall.SIGKILL)
		}
		for _, n := range r.cluster.Nodes {
			n.Wait()
		}
		r.cluster.Start()
		r.load.setNodes(r.cluster.Nodes)
	},
	"rolling-restart": func(r *run, _ *rig.Node) {
		for _, n := range r.cluster.Nodes {
			r.restart(n)
			r.cluster.Await(r.cluster.Nodes...)
		}
	},
	"wipe": func(r *run, n *rig.Node) {
		n.Kill()
		r.must(os.RemoveAll(n.Dir))
		r.pause(2 * time.Second)
		r.restart(n)
	},
	"damage": func(r *run, n *rig.Node) {
		n.Kill()
		r.damageSegment(n)
		r.restart(n)
		n.WaitLog("damaged")
	},
}

func faultNames() []string { return slices.Sorted(maps.Keys(faults)) }

func (r *run) must(err error) {
	if err != nil {
		r.Helper()
		r.Fatal(err)
	}
}

// outlast keeps a fault up for longer than a lease or, in the long run, for any time up to two.
func (r *run) outlast() {
	if *duration == 0 {
		time.Sleep(6500 * time.Millisecond)
	} else {
		r.pause(10 * time.Second)
	}
}

func (r *run) restart(n *rig.Node) {
	n.Restart()
	r.load.setNodes(r.cluster.Nodes)
}

// damageSegment spoils the first frames of the newest segment in use, of the
// partition that has written most to its own: later frames show that those were synced.
func (r *run) damageSegment(n *rig.Node) {
	const header, spoilt = 64, 256
	folders, err := filepath.Glob(filepath.Join(n.Dir, "cluster", "partition-*[0-9]"))
	r.must(err)
	var path string
	var data []byte
	used := func(segment []byte) int { return len(bytes.TrimRight(segment, "\x00")) }
	for _, folder := range folders {
		segments, err := filepath.Glob(filepath.Join(folder, "*.log"))
		if r.must(err); len(segments) == 0 {
			continue
		}
		newest := slices.Max(segments)
		segment, err := os.ReadFile(newest)
		if r.must(err); used(segment) > used(data) {
			path, data = newest, segment
		}
	}
	if used(data) < header+spoilt {
		r.Fatalf("no segment of %s has anything to damage", n.Name)
	}
	for i := range spoilt {
		data[header+i] ^= 0x5a
	}
	r.must(os.WriteFile(path, data, 0o600))
}
