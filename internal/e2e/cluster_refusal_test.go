package e2e

import (
	"io"
	"math/rand/v2"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func expectPrinted(t *testing.T, output string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(output, part) {
			t.Errorf("%q is not in:\n%s", part, output)
		}
	}
}

// expectUnharmed checks that two nodes still have their first session.
func expectUnharmed(t *testing.T, a, b *rig.Node) {
	t.Helper()
	expectCrossing(a, b)
	for _, n := range []*rig.Node{a, b} {
		if len(n.LogLines("a node is up")) != 1 || len(n.LogLines("cluster link down")) != 0 {
			t.Errorf("%s was disturbed:\n%s", n.Name, n.Log())
		}
	}
}

func TestClusterRefusesTheNewcomer(t *testing.T) {
	t.Parallel()
	c := rig.StartCluster(t, 2)
	member := c.Nodes[1]
	const otherKey = "another secret, which is long enough too"

	wrongSecret := c.Prepare()
	wrongSecret.Env = append(wrongSecret.Env, "ROTA_CLUSTER_KEY="+otherKey)
	// These two meet their rival only through another node.
	duplicate, copied := c.Prepare("--node", member.Name), c.Prepare()
	duplicate.Join(c.Nodes[0])
	copied.Join(c.Nodes[0])
	for _, file := range []string{"cluster/node.json", "cluster/meta/charter", "cluster/meta/log"} {
		content, err := os.ReadFile(filepath.Join(member.Dir, file))
		if err != nil || os.MkdirAll(filepath.Dir(filepath.Join(copied.Dir, file)), 0o700) != nil {
			t.Fatal("cannot copy the identity: ", err)
		}
		rig.WriteFile(t, filepath.Join(copied.Dir, file), string(content))
	}

	for cause, newcomer := range map[string]*rig.Node{
		"wrong cluster secret":  wrongSecret,
		"wrong cluster name":    c.Prepare("--cluster-name", "west"),
		"duplicate node name":   duplicate,
		"copied data directory": copied,
	} {
		for range 2 {
			expectPrinted(t, newcomer.Refused(), "the cluster refuses this node", cause)
		}
		member.WaitLog("refused a caller", cause)
		if lines := member.LogLines(cause); len(lines) != 1 {
			t.Errorf("want one line, got %q", lines)
		}
		if logs := newcomer.Log() + member.Log(); strings.Contains(logs, otherKey) || strings.Contains(logs, rig.ClusterKey) {
			t.Errorf("a secret is in:\n%s", logs)
		}
	}
	expectUnharmed(t, c.Nodes[0], member)

	// A refusal binds the directory to nothing, and the secret may come from a file.
	wrongSecret.Env = nil
	key := rig.WriteFile(t, filepath.Join(t.TempDir(), "key"), "\uFEFF "+rig.ClusterKey+" \r\n")
	wrongSecret.Flags = append(wrongSecret.Flags, "--cluster-key-file", key)
	wrongSecret.Restart()
	expectCrossing(member, wrongSecret)
}

func TestClusterIgnoresGarbageOnItsControlPort(t *testing.T) {
	t.Parallel()
	c := rig.StartCluster(t, 2)
	target := c.Nodes[0]
	random := rand.NewChaCha8([32]byte{})
	// Each prefix passes one more of the checks that a node's own traffic passes.
	prefixes := []string{"", "GET / HTTP/1.1\r\n\r\n", "ROTA", "ROTA\x04\x00\x40rota", "\xf4", "\xf4\x04rota", "\xf4\x04rota\x0a\x00\x00\x00\x40", "\xf4\x04rota\x0a\x00\xff\xff\xff"}
	for _, network := range []string{"udp", "tcp"} {
		for i := range 10 * len(prefixes) {
			noise := make([]byte, 15*i)
			_, _ = random.Read(noise)
			conn, err := net.Dial(network, target.Control)
			if err != nil {
				t.Fatal(err)
			}
			_, _ = conn.Write(append([]byte(prefixes[i%len(prefixes)]), noise...)) // the node may have hung up
			if stream, ok := conn.(*net.TCPConn); ok {
				_ = stream.CloseWrite()
				_, _ = io.Copy(io.Discard, stream)
			}
			_ = conn.Close()
		}
		target.WaitLog("refused a caller", "not a Rota node")
	}
	if lines := target.LogLines("refused a caller"); len(lines) > 3 {
		t.Errorf("want a line for each cause, got %q", lines)
	}
	expectUnharmed(t, target, c.Nodes[1])
}

func TestClusterNeedsItsSecretAndPorts(t *testing.T) {
	t.Parallel()
	node := rig.NewCluster(t, 1, rig.Options{}).Nodes[0]
	control := netip.MustParseAddrPort(node.Control)
	taken, err := net.Listen("tcp", netip.AddrPortFrom(control.Addr(), control.Port()+1).String())
	if err != nil {
		t.Fatal(err)
	}
	defer taken.Close()
	expectPrinted(t, node.Refused(), "messaging port, the next one up", "address already in use")

	node.Env = nil
	expectPrinted(t, node.Refused(), "a cluster needs a secret")
	expectPrinted(t, rig.Rota(t, "config", "check", "--node", "a", "--cluster", node.Control).Stderr, "a cluster needs a secret")
}

func TestClusterNodeGuardsItsDirectory(t *testing.T) {
	t.Parallel()
	c := rig.StartCluster(t, 1)
	second := c.Prepare()
	second.Dir = c.Nodes[0].Dir
	expectPrinted(t, second.Refused(), "in use by another process")
	expectPrinted(t, c.Prepare("--sync", "100ms").Refused(), "--sync cannot be an interval in a cluster")
}
