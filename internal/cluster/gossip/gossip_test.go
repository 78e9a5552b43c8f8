package gossip

import (
	"bytes"
	"errors"
	"math"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/memberlist"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestJoinReturnsWithEveryLiveNode(t *testing.T) {
	t.Parallel()
	a := prepare(t, "a").start()
	b := prepare(t, "b", a).start()
	c := prepare(t, "c", prepare(t, "never started"), b).start()
	if !c.sees(a, b) {
		t.Errorf("c sees %v", c.Peers())
	}
	c.SetFounded(7)
	if a.await(b, c); a.Peers()[1].Founded != 7 {
		t.Errorf("a sees %v", a.Peers())
	}
}

func TestHelloThatTellsOfAClusterForbidsAFounding(t *testing.T) {
	t.Parallel()
	a := prepare(t, "a").start()
	if b := prepare(t, "b", a).start(); !b.MayFound() {
		t.Error("b may not found a cluster, though there is none")
	}
	a.SetFounded(7)
	c, err := Open(prepare(t, "c", a).options)
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	if len(c.Peers()) > 0 || c.MayFound() {
		t.Errorf("with the peers %v, MayFound is %t", c.Peers(), c.MayFound())
	}
}

func TestEveryAddressOfANameIsTriedAndResolvedAgain(t *testing.T) {
	t.Parallel()
	a, b := prepare(t, "a"), prepare(t, "b")
	b.options.Bind = netip.AddrPortFrom(rig.FreePair(t).Addr(), netip.MustParseAddrPort(a.options.Bind).Port()).String()
	a.start()
	b.start()
	var z zone
	c := z.serve(prepare(t, "c"), a).start()
	c.awaitLog("cannot resolve an address of --join")
	z.add(a, b)
	c.await(a, b)
}

func TestNodeFindsItsFormerPeersWithoutSeeds(t *testing.T) {
	t.Parallel()
	a := prepare(t, "a").start()
	b := prepare(t, "b", a).start()
	a.await(b)
	before := a.Self()
	a.close()
	b.await()
	if absent := b.Absent(); len(absent) != 1 || absent[0].ID != before.ID {
		t.Errorf("b misses %v", absent)
	}
	a.options.Bind = rig.FreePair(t).String()
	if a.start(); !a.sees(b) || a.Self().ID != before.ID {
		t.Errorf("a was %v, is %v, and sees %v", before, a.Self(), a.Peers())
	}
	if b.await(a); len(b.Absent()) != 0 {
		t.Errorf("b misses %v", b.Absent())
	}
}

func TestSlowClockDoesNotMakeANodeOlder(t *testing.T) {
	t.Parallel()
	a, ahead := prepare(t, "a"), uint64(time.Now().Add(time.Hour).UnixNano())
	if err := writeJSON(a.options.Dir, identityFile, identity{Cluster: "test", ID: 1, Born: ahead}); err != nil {
		t.Fatal(err)
	}
	if b := prepare(t, "b", a.start()).start(); a.Self().Born <= ahead || b.Self().Born <= a.Self().Born {
		t.Errorf("after %d came %d and then %d", ahead, a.Self().Born, b.Self().Born)
	}
}

func TestVersionsMustOverlap(t *testing.T) {
	t.Parallel()
	old := prepare(t, "old").start()
	next, far := prepare(t, "next", old), prepare(t, "far", old)
	next.options.speaks, far.options.speaks = versions{1, 2}, versions{2, 3}
	old.await(next.start())
	if err := far.refusal(); !errors.Is(err, errVersion) || !strings.Contains(err.Error(), "speaks 1 to 1, and this one 2 to 3") {
		t.Error(err)
	}
	old.awaitLog(errVersion.Error())

	far.options.Seeds = []string{next.options.Bind}
	if err := far.refusal(); !errors.Is(err, errVersion) {
		t.Errorf("through a node that speaks both: %v", err)
	}
}

func TestRivalThatFindsTheClusterLaterIsExpelled(t *testing.T) {
	t.Parallel()
	a := prepare(t, "a")
	var z zone
	// The rival is the older, but it is the one that comes from outside.
	rival := z.serve(prepare(t, "b"), a).start()
	b := prepare(t, "b", a.start()).start()
	z.add(a)
	if err := rig.Receive(t, "the expulsion", rival.Failed()); !errors.Is(err, errDuplicate) {
		t.Error(err)
	}
	if !a.sees(b) || len(b.Failed()) > 0 {
		t.Errorf("a sees %v", a.Peers())
	}
}

func TestYoungerRivalGoesWhenTwoClustersMeet(t *testing.T) {
	t.Parallel()
	a := prepare(t, "a").start()
	older := prepare(t, "x", a).start()
	var z zone
	b := z.serve(prepare(t, "b"), a).start()
	younger := prepare(t, "x", b).start()
	z.add(a)
	if err := rig.Receive(t, "the expulsion", younger.Failed()); !errors.Is(err, errDuplicate) {
		t.Error(err)
	}
	younger.close()
	if a.await(b, older); len(older.Failed()) > 0 {
		t.Error("both rivals were expelled")
	}
}

func TestStoredFiles(t *testing.T) {
	t.Parallel()
	a := prepare(t, "a").start()
	a.close()
	rig.WriteFile(t, filepath.Join(a.options.Dir, knownFile), "[{")
	a.start().awaitLog("ignored the stored addresses")
	a.close()

	a.options.Cluster = "other"
	if err := a.refusal(); !strings.Contains(err.Error(), `belongs to the cluster "test", not "other"`) {
		t.Error(err)
	}
	for _, damaged := range []string{"", "{}", `{"id":`} {
		path := rig.WriteFile(t, filepath.Join(a.options.Dir, identityFile), damaged)
		err := a.refusal()
		if after, _ := os.ReadFile(path); !strings.Contains(err.Error(), "cannot read this node's identity") || string(after) != damaged {
			t.Errorf("%q became %q: %v", damaged, after, err)
		}
	}
}

func TestIdleConnectionsLockNoNodeOut(t *testing.T) {
	t.Parallel()
	a := prepare(t, "a").start()
	for range 2 * maxStreams {
		conn, err := net.Dial("tcp", a.options.Bind)
		if err != nil {
			t.Fatal(err)
		}
		defer conn.Close()
	}
	a.await(prepare(t, "b", a).start())
	a.transport.mu.Lock()
	defer a.transport.mu.Unlock()
	if open := len(a.transport.open); open > maxStreams {
		t.Errorf("%d connections are open", open)
	}
}

func TestLargestMemberFitsItsMetadata(t *testing.T) {
	address := netip.MustParseAddrPort("[fd00:1111:2222:3333:4444:5555:6666:7777]:65535")
	g := &Gossip{self: Member{
		ID: math.MaxUint64, Name: strings.Repeat("x", 63), Born: math.MaxUint64, Founded: math.MaxUint64, Expect: 63,
		Control: address, Messaging: address, MQTT: address, AMQP: address, Speaks: versions{100, 100},
	}}
	if meta := (delegate{g}).NodeMeta(0); len(meta) == 0 || len(meta) > memberlist.MetaMaxSize {
		t.Errorf("it takes %d bytes", len(meta))
	}
}

func TestSoleAddress(t *testing.T) {
	for networks, want := range map[string]string{
		"127.0.0.1/8 10.0.0.7/24 fd00::7/64 fe80::1/64": "10.0.0.7",
		"::1/128 fd00::7/64 fe80::1/64":                 "fd00::7",
		"10.0.0.7/24 172.17.0.1/16":                     "this machine has several: [10.0.0.7 172.17.0.1]",
		"127.0.0.1/8":                                   "this machine has none but loopback",
	} {
		var addresses []net.Addr
		for network := range strings.FieldsSeq(networks) {
			ip, mask, _ := net.ParseCIDR(network)
			addresses = append(addresses, &net.IPNet{IP: ip, Mask: mask.Mask})
		}
		ip, err := soleAddress(addresses, netip.Addr{})
		if ip.String() != want && (err == nil || err.Error() != want) {
			t.Errorf("%s: got %v and %v", networks, ip, err)
		}
	}
}

// FuzzEnvelope checks that only what was sealed with the key is ever opened.
func FuzzEnvelope(f *testing.F) {
	s, err := newSealer("test", make([]byte, 32))
	if err != nil {
		f.Fatal(err)
	}
	var sealed bytes.Buffer
	want := beacon{Control: netip.MustParseAddrPort("127.0.0.1:9104")}
	if err := s.write(&sealed, want); err != nil {
		f.Fatal(err)
	}
	f.Add(sealed.Bytes())
	f.Add([]byte(magic + "\x04\x00\x00test"))
	f.Add([]byte(magic + "\x04\x00\x20test" + `{"control":"127.0.0.2:9104"}    `))
	f.Fuzz(func(t *testing.T, data []byte) {
		var got beacon
		if err := s.read(bytes.NewReader(data), &got); err == nil && got != want {
			t.Errorf("opened %v", got)
		}
	})
}
