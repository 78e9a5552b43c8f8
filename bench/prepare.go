package bench

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/rotamq/rota/bench/internal/broker"
	"github.com/rotamq/rota/internal/host"
)

// spareDescriptors are left for what a broker opens besides connections.
const spareDescriptors = 100

// contender is a broker to be measured.
type contender struct {
	broker.Broker
	addrs   []string // set if it is already running
	opts    Options  // the run's, with a variant's changes
	variant bool
}

func ownContender(opts Options) contender {
	c := contender{Broker: broker.Rota(opts.Executable), opts: opts}
	c.AMQP = opts.AMQP
	return c
}

// prepare finds the brokers, and refuses early what could only fail later.
func (r *runner) prepare(ctx context.Context, chosen []scenario) (err error) {
	if r.settings.Descriptors, err = host.RaiseDescriptorLimit(); err != nil {
		return err
	}
	for _, s := range chosen {
		if err := s.checkDescriptors(r.settings.Descriptors); err != nil {
			return err
		}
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
	r.settings.AMQP, r.settings.Username, r.settings.Password = r.opts.AMQP, r.opts.Username, r.opts.Password
	variants, err := r.variantContenders(chosen)
	if err != nil {
		return err
	}
	r.contenders = append([]contender{ownContender(r.opts)}, variants...)
	if r.opts.Compare {
		if err := r.findPeers(ctx); err != nil {
			return err
		}
	}
	return r.chooseDataDir(slices.ContainsFunc(chosen, func(s scenario) bool { return s.spec.Persistent }))
}

func (s scenario) checkDescriptors(limit int) error {
	connections := s.spec.Connections()
	if connections+spareDescriptors <= limit {
		return nil
	}
	flag := "--subscribers"
	if s.spec.Publishers > s.spec.Subscribers {
		flag = "--publishers"
	}
	return fmt.Errorf("%s opens %d connections, but a process may open only %d files: raise the limit (ulimit -n %d) or lower %s",
		s.name, connections, limit, connections+spareDescriptors, flag)
}

// parseAddrs reads the addresses of a broker's nodes. The later ones may leave out the first one's scheme.
func parseAddrs(list string) (contender, error) {
	texts := strings.Split(list, ",")
	all, err := parseAddr(texts[0])
	if err != nil {
		return all, err
	}
	scheme := schemeOf(texts[0])
	for _, text := range texts[1:] {
		if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
			text = scheme + "://" + text
		}
		node, err := parseAddr(text)
		if err != nil {
			return all, err
		}
		if schemeOf(text) != scheme {
			return all, errors.New("the nodes in --addr must speak one protocol")
		}
		all.addrs = append(all.addrs, node.addrs...)
	}
	all.Name = strings.Join(all.addrs, ",")
	return all, nil
}

func schemeOf(text string) string {
	if scheme, _, found := strings.Cut(strings.TrimSpace(text), "://"); found {
		return scheme
	}
	return "mqtt"
}

func parseAddr(text string) (contender, error) {
	scheme := schemeOf(text)
	addr := strings.TrimPrefix(strings.TrimSpace(text), scheme+"://")
	port, known := map[string]string{"mqtt": "1883", "tcp": "1883", "mqtts": "8883", "amqp": "5672", "amqps": "5671", "nats": "4222"}[scheme]
	addr = strings.TrimSuffix(addr, "/")
	if strings.Contains(addr, "@") {
		return contender{}, errors.New("give credentials as --username and --password, not in --addr")
	}
	if !known || addr == "" || strings.Contains(addr, "/") {
		return contender{}, fmt.Errorf("address %q is not host:port, or that after mqtt://, mqtts://, amqp://, amqps:// or nats://", text)
	}
	if _, _, err := net.SplitHostPort(addr); err != nil {
		addr = net.JoinHostPort(strings.Trim(addr, "[]"), port)
	}
	return contender{Broker: broker.Broker{Name: addr, NATS: scheme == "nats", AMQP: strings.HasPrefix(scheme, "amqp")}, addrs: []string{addr}}, nil
}

func (r *runner) findPeers(ctx context.Context) error {
	peers := slices.DeleteFunc(broker.Peers(), func(p broker.Peer) bool {
		return p.AMQP != r.opts.AMQP || r.opts.Nodes > 1 && !p.Clusters
	})
	if len(peers) == 0 {
		return errors.New("no peer can be started as a cluster for this protocol")
	}
	var names []string
	for _, peer := range peers {
		names = append(names, peer.Name)
	}
	for _, name := range r.opts.Peers {
		if !slices.Contains(names, name) {
			return fmt.Errorf("no peer %q: for this protocol and number of nodes, choose from %s", name, strings.Join(names, ", "))
		}
	}
	for _, peer := range peers {
		if len(r.opts.Peers) > 0 && !slices.Contains(r.opts.Peers, peer.Name) {
			continue
		}
		if found, ok := peer.Find(ctx); ok {
			r.contenders = append(r.contenders, contender{Broker: found, opts: r.opts})
		} else if !slices.Contains(r.notFound, peer.Program) {
			r.notFound = append(r.notFound, peer.Program)
		}
	}
	if len(r.notFound) == 0 {
		return nil
	}
	missing := "not found on PATH: " + strings.Join(r.notFound, ", ")
	if len(r.contenders) == 1 {
		return errors.New("nothing to compare with; " + missing)
	}
	r.progress.line(missing)
	return nil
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
