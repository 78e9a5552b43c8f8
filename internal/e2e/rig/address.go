package rig

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"testing"
)

// FreePair returns a control address whose next port up is free too. Each is on
// a random loopback address, where no other test takes the ports in the
// meantime, and by which a relay tells the nodes apart.
func FreePair(t testing.TB) netip.AddrPort {
	t.Helper()
	if runtime.GOOS != "linux" {
		t.Skip("Skipped: the nodes of a test cluster need all of 127.0.0.0/8, as on Linux")
	}
	octet := func() byte { return 1 + rand.N[byte](254) }
	for range 100 {
		// The ports are below those that the system picks by itself.
		control := netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, octet(), octet(), octet()}), 10000+rand.N[uint16](20000))
		if isFree(control) && isFree(nextUp(control)) {
			return control
		}
	}
	t.Error("found no two free ports in a row")
	return netip.AddrPort{}
}

func nextUp(address netip.AddrPort) netip.AddrPort {
	return netip.AddrPortFrom(address.Addr(), address.Port()+1)
}

// isFree dials rather than listens, since a process that another test is just
// starting would hold a copy of the listener for a moment.
func isFree(address netip.AddrPort) bool {
	conn, err := net.Dial("tcp", address.String())
	return err != nil || conn.Close() != nil
}
