package bench

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/rotamq/rota/internal/host"
)

// spareDescriptors are left for what a broker opens besides connections.
const spareDescriptors = 100

// prepare finds the brokers, and refuses early what could only fail later.
func (r *runner) prepare(ctx context.Context, trials []trial) (err error) {
	if r.settings.Descriptors, err = host.RaiseDescriptorLimit(); err != nil {
		return err
	}
	for _, t := range trials {
		if err := t.checkDescriptors(r.settings.Descriptors); err != nil {
			return err
		}
	}
	if err := checkChartPath(r.opts.Chart); err != nil {
		return err
	}
	if err := r.prepareTLS(); err != nil {
		return err
	}
	if r.opts.Addr != "" {
		outside, err := parseAddrs(r.opts.Addr)
		for i := 0; i < len(r.opts.PIDs) && err == nil; i++ {
			_, err = host.CPUTime(r.opts.PIDs[i])
		}
		outside.opts = r.opts
		r.contenders = []contender{outside}
		return err
	}
	r.settings.AMQP, r.settings.Username, r.settings.Password = r.opts.amqp, r.opts.Username, r.opts.Password
	variants, err := r.variantContenders(trials)
	if err != nil {
		return err
	}
	r.contenders = append([]contender{ownContender(r.opts)}, variants...)
	durable := slices.ContainsFunc(trials, func(t trial) bool { return t.spec.Persistent })
	if r.opts.Compare {
		if err := r.findPeers(ctx, durable); err != nil {
			return err
		}
	}
	return r.chooseDataDir(durable)
}

func (t trial) checkDescriptors(limit int) error {
	connections := t.spec.Connections()
	if connections+spareDescriptors <= limit {
		return nil
	}
	flag := "--subscribers"
	if t.spec.Publishers > t.spec.Subscribers {
		flag = "--publishers"
	}
	return fmt.Errorf("%s opens %d connections, but a process may open only %d files: raise the limit (ulimit -n %d) or lower %s",
		t.name, connections, limit, connections+spareDescriptors, flag)
}

func (r *runner) chooseDataDir(durable bool) error {
	dir := cmp.Or(r.opts.DataDir, os.TempDir())
	if r.opts.DataDir == "" && durable && host.InMemory(dir) && !host.InMemory("/var/tmp") {
		dir = "/var/tmp"
	}
	dir, err := filepath.Abs(dir)
	if err != nil {
		return err
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return fmt.Errorf("%q is not a directory; choose one with --data", dir)
	}
	if durable && host.InMemory(dir) {
		r.warn(fmt.Sprintf("%q is in memory (tmpfs), where syncing costs nothing; choose a real disk with --data", dir))
	}
	r.settings.Parent = dir
	return nil
}

// pin gives the brokers the last cores and this process the others.
func (r *runner) pin() (unpin func(), err error) {
	cores, cpus := r.opts.Cores, host.CPUs()
	r.settings.Threads = cmp.Or(cores, runtime.NumCPU())
	switch {
	case cores == 0 || r.opts.Addr != "":
		return func() {}, nil
	case len(cpus) < 2:
		r.warn("processes cannot be pinned to separate cores here, so the broker and the load share them")
		return func() {}, nil
	case cores >= len(cpus):
		return nil, fmt.Errorf("--cores %d leaves none of the %d cores for the load; --cores 0 shares them all", cores, len(cpus))
	}
	split := len(cpus) - cores
	r.loadCPUs, r.settings.CPUs = cpus[:split], cpus[split:]
	return func() { _ = host.Confine(cpus) }, host.Confine(r.loadCPUs)
}

func (r *runner) warn(text string) {
	r.warnings = append(r.warnings, text)
	r.progress.line("warning: " + text)
}
