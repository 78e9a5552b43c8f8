package gossip

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	"golang.org/x/net/ipv4"
)

const (
	beaconInterval = 2 * time.Second
	// A starting node asks for beacons several times, in case one is lost.
	// askPause is also the least time between two beacons of a node.
	asks     = 3
	askPause = 100 * time.Millisecond
)

// beaconGroup is in the range for use within a site, and beacons cross no router.
var beaconGroup = &net.UDPAddr{IP: net.IPv4(239, 255, 91, 4), Port: 9106}

// A beacon tells the nodes of a network where to send a hello. One that is
// replayed causes no more than that.
type beacon struct {
	Control netip.AddrPort `json:"control"`
	Asks    bool           `json:"asks,omitzero"` // for a beacon from every node, now
}

// beacons are the sockets of multicast discovery.
type beacons struct {
	in, out *net.UDPConn
	asked   chan struct{}
}

// openBeacons uses the interface that has one of the addresses, or else the system's choice.
func openBeacons(addresses ...netip.Addr) (*beacons, error) {
	via := interfaceWith(addresses)
	in, err := net.ListenMulticastUDP("udp4", via, beaconGroup)
	if err != nil {
		return nil, err
	}
	// Unlike in, a plain socket is also heard by the nodes of this machine.
	out, err := net.ListenUDP("udp4", nil)
	if err != nil {
		return nil, errors.Join(err, in.Close())
	}
	b := &beacons{in: in, out: out, asked: make(chan struct{}, 1)}
	if via != nil {
		if err := ipv4.NewPacketConn(out).SetMulticastInterface(via); err != nil {
			b.close()
			return nil, err
		}
	}
	return b, nil
}

func interfaceWith(addresses []netip.Addr) *net.Interface {
	all, _ := net.Interfaces() // without them, the system chooses
	for _, wanted := range addresses {
		for _, candidate := range all {
			own, _ := candidate.Addrs()
			if slices.ContainsFunc(own, func(a net.Addr) bool { return ipOf(a) == wanted || ipOf(a).IsLoopback() && wanted.IsLoopback() }) {
				return &candidate
			}
		}
	}
	return nil
}

func (b *beacons) close() {
	_ = b.in.Close()
	_ = b.out.Close()
}

// discover returns once the nodes that are up have had time to answer.
func (g *Gossip) discover() (err error) {
	bound, _ := netip.ParseAddrPort(g.transport.tcp.Addr().String())
	if g.beacons, err = openBeacons(bound.Addr(), g.Self().Control.Addr()); err != nil {
		return fmt.Errorf("--discover multicast: %w", err)
	}
	g.running.Go(g.hearBeacons)
	g.running.Go(g.sendBeacons)
	for range asks {
		if err := g.sendBeacon(true); err != nil {
			return fmt.Errorf("--discover multicast: %w", err)
		}
		pause(g.ctx, askPause)
	}
	return nil
}

func (g *Gossip) sendBeacon(asks bool) error {
	var packet bytes.Buffer
	if err := g.sealer.write(&packet, beacon{Control: g.Self().Control, Asks: asks}); err != nil {
		return err
	}
	_, err := g.beacons.out.WriteTo(packet.Bytes(), beaconGroup)
	return err
}

func (g *Gossip) sendBeacons() {
	for pause(g.ctx, askPause) {
		select {
		case <-time.After(beaconInterval - askPause):
		case <-g.beacons.asked:
		case <-g.ctx.Done():
			return
		}
		if err := g.sendBeacon(false); err != nil && g.ctx.Err() == nil {
			g.log.once("cannot send a multicast beacon", "", "error", err)
		}
	}
}

func (g *Gossip) hearBeacons() {
	buffer := make([]byte, 1500)
	for g.ctx.Err() == nil {
		n, from, err := g.beacons.in.ReadFrom(buffer)
		if err != nil {
			pause(g.ctx, errorPause)
			continue
		}
		var heard beacon
		switch err := g.sealer.read(bytes.NewReader(buffer[:n]), &heard); {
		case err == nil:
			if g.overhear(heard.Control); heard.Asks {
				signal(g.beacons.asked)
			}
		// Clusters may share a network, so another name is news only to a node that has found nobody.
		case errors.Is(err, errSecret) || errors.Is(err, errCluster) && len(g.Peers()) == 0:
			g.log.refusal("ignored a multicast beacon", from.String(), err)
		}
	}
}
