package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// A lan is a bridge and its hosts, each in a network namespace of its own. None
// has a way out, so the test's multicast reaches no real network.
type lan struct {
	t      *testing.T
	bridge string // its namespace
	hosts  int
}

func newLAN(t *testing.T) *lan {
	l := &lan{t: t, bridge: "rota-test-" + rand.Text()[:8]}
	if err := l.addNamespace(l.bridge); err != nil {
		if os.Getenv("CI") == "true" && os.Geteuid() == 0 {
			t.Fatal(err)
		}
		t.Skipf("Skipped: multicast discovery needs ip (iproute2) and the right to make network namespaces: %v", err)
	}
	l.ip(l.bridge, "link add name lan up type bridge mcast_snooping 0")
	return l
}

func (l *lan) addNamespace(name string) error {
	if output, err := exec.Command("ip", "netns", "add", name).CombinedOutput(); err != nil {
		return fmt.Errorf("%w: %s", err, output)
	}
	l.t.Cleanup(func() {
		if output, err := exec.Command("ip", "netns", "delete", name).CombinedOutput(); err != nil {
			l.t.Errorf("removing %s: %v: %s", name, err, output)
		}
	})
	return nil
}

func (l *lan) ip(namespace, format string, args ...any) {
	l.t.Helper()
	words := append([]string{"-n", namespace}, strings.Fields(fmt.Sprintf(format, args...))...)
	if output, err := exec.Command("ip", words...).CombinedOutput(); err != nil {
		l.t.Fatalf("ip %v: %v: %s", words, err, output)
	}
}

// addHost returns the command that runs another on the new host, which is 192.0.2.N.
func (l *lan) addHost() []string {
	l.hosts++
	host := fmt.Sprint(l.bridge, "-", l.hosts)
	if err := l.addNamespace(host); err != nil {
		l.t.Fatal(err)
	}
	l.ip(l.bridge, "link add name port%d up master lan type veth peer name eth0 netns %s", l.hosts, host)
	l.ip(host, "address add 192.0.2.%d/24 dev eth0", l.hosts)
	l.ip(host, "link set eth0 up")
	l.ip(host, "link set lo up")
	return []string{"ip", "netns", "exec", host}
}

func TestClusterFindsItselfByMulticast(t *testing.T) {
	t.Parallel()
	l := newLAN(t)
	first, second, third := l.addHost(), l.addHost(), l.addHost()
	c := rig.NewCluster(t, 3, rig.Options{Flags: []string{"--discover", "multicast"}})
	start := func(n *rig.Node, host []string, flags ...string) *rig.Node {
		n.Join()
		n.Wrapper, n.Flags = host, append(n.Flags, flags...)
		n.Restart()
		return n
	}
	start(c.Nodes[0], first, "--cluster", "192.0.2.1:9104")
	start(c.Nodes[1], second, "--cluster", ":9104") // it works out its address
	start(c.Nodes[2], second, "--cluster", "192.0.2.2:9114")
	for i, n := range c.Nodes { // by their logs, as their admin ports are out of reach
		rig.Eventually(t, n.Name+"'s links", func() bool { return n.Linked(c.Nodes[(i+1)%3]) && n.Linked(c.Nodes[(i+2)%3]) })
	}
	c.Nodes[0].WaitLog("a node is up", "node=n1", "address=192.0.2.2:9104")

	stranger := c.Prepare()
	stranger.Env = append(stranger.Env, "ROTA_CLUSTER_KEY=another secret, which is long enough too")
	start(stranger, third, "--cluster", ":9104")
	neighbour := start(c.Prepare(), third, "--cluster", ":9114", "--cluster-name", "west")
	stranger.WaitLog("ignored a multicast beacon", "wrong cluster secret")
	neighbour.WaitLog("ignored a multicast beacon", "wrong cluster name")
	c.Nodes[0].WaitLog("ignored a multicast beacon", "wrong cluster secret")
	if lines := c.Nodes[0].LogLines("a node is up"); len(lines) != 2 {
		t.Errorf("got %q", lines)
	}
}
