package gossip

import (
	"context"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"

	"go.uber.org/goleak"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestMain(m *testing.M) {
	// A probe that is under way at Shutdown lasts until its timeout.
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("github.com/hashicorp/memberlist.(*Memberlist).probeNode"))
}

// A node is a Gossip with its log.
type node struct {
	*Gossip
	options Options
	log     rig.Buffer
	t       *testing.T
	close   func()
}

func prepare(t *testing.T, name string, seeds ...*node) *node {
	n := &node{t: t}
	n.options = Options{
		Dir: t.TempDir(), Name: name, Cluster: "test", Secret: []byte(rig.ClusterKey),
		Bind: rig.FreePair(t).String(), Log: slog.New(slog.NewTextHandler(&n.log, nil)),
	}
	for _, seed := range seeds {
		n.options.Seeds = append(n.options.Seeds, seed.options.Bind)
	}
	return n
}

func (n *node) start() *node {
	n.t.Helper()
	g, err := Open(n.options)
	if err != nil {
		n.t.Fatal(err)
	}
	n.Gossip, n.close = g, sync.OnceFunc(g.Close)
	n.t.Cleanup(n.close)
	if err := g.Join(func([]Member) {}); err != nil {
		n.t.Fatal(err)
	}
	return n
}

// refusal returns why the node cannot start.
func (n *node) refusal() error {
	n.t.Helper()
	g, err := Open(n.options)
	if err == nil {
		g.Close()
		n.t.Fatal("the node was not refused")
	}
	return err
}

func (n *node) sees(peers ...*node) bool {
	return slices.EqualFunc(n.Peers(), peers, func(m Member, peer *node) bool { return m == peer.Self() })
}

// await takes the peers in the order of their names.
func (n *node) await(peers ...*node) {
	n.t.Helper()
	rig.Eventually(n.t, "the peers of "+n.options.Name, func() bool { return n.sees(peers...) })
}

func (n *node) awaitLog(text string) {
	n.t.Helper()
	rig.Eventually(n.t, text, func() bool { return strings.Contains(n.log.String(), text) })
}

// A zone answers for every name, with addresses that a test can change.
type zone struct {
	mu  sync.Mutex
	ips []netip.Addr
}

// serve makes a name with the port of seed the node's only seed.
func (z *zone) serve(n, seed *node) *node {
	_, port, _ := net.SplitHostPort(seed.options.Bind)
	n.options.Seeds = []string{"nodes.test:" + port}
	n.options.lookup = func(_ context.Context, _, host string) ([]netip.Addr, error) {
		if ip, err := netip.ParseAddr(host); err == nil {
			return []netip.Addr{ip}, nil
		}
		z.mu.Lock()
		defer z.mu.Unlock()
		if len(z.ips) == 0 {
			return nil, &net.DNSError{Err: "no such host", Name: host}
		}
		return slices.Clone(z.ips), nil
	}
	return n
}

func (z *zone) add(nodes ...*node) {
	z.mu.Lock()
	defer z.mu.Unlock()
	for _, n := range nodes {
		z.ips = append(z.ips, netip.MustParseAddrPort(n.options.Bind).Addr())
	}
}
