package gossip

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
)

// A lookup returns the addresses of a host.
type lookup func(ctx context.Context, network, host string) ([]netip.Addr, error)

// resolve returns every address of HOST:PORT, IPv4 first.
func (find lookup) resolve(ctx context.Context, address string) (all []netip.AddrPort, _ error) {
	host, digits, err := net.SplitHostPort(address)
	if err != nil {
		return nil, err
	}
	port, err := strconv.ParseUint(digits, 10, 16)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	ips, err := find(ctx, "ip", cmp.Or(host, "0.0.0.0"))
	for _, ip := range ips {
		all = append(all, netip.AddrPortFrom(ip.Unmap().WithZone(""), uint16(port)))
	}
	slices.SortFunc(all, netip.AddrPort.Compare)
	return all, err
}

// advertised returns the addresses by which other nodes reach this one.
func (o Options) advertised(ctx context.Context) (control, messaging netip.AddrPort, _ error) {
	found, err := o.lookup.resolve(ctx, cmp.Or(o.Advertise, o.Bind))
	if err != nil {
		return control, messaging, fmt.Errorf("this node's control address: %w", err)
	}
	if control = found[0]; control.Addr().IsUnspecified() {
		ip, err := o.ownAddress(ctx)
		if err != nil {
			return control, messaging, fmt.Errorf("--cluster %s names no address, and %w; name one, or pass --advertise", o.Bind, err)
		}
		control = netip.AddrPortFrom(ip, control.Port())
	}
	if o.AdvertiseMessaging == "" {
		return control, netip.AddrPortFrom(control.Addr(), control.Port()+1), nil
	}
	if found, err = o.lookup.resolve(ctx, o.AdvertiseMessaging); err != nil {
		return control, messaging, fmt.Errorf("this node's messaging address: %w", err)
	}
	return control, found[0], nil
}

// ownAddress is the one that leads to a seed, or else the machine's only one.
func (o Options) ownAddress(ctx context.Context) (netip.Addr, error) {
	var loopback netip.Addr
	for _, seed := range o.Seeds {
		found, _ := o.lookup.resolve(ctx, seed) // reported when the seeds are tried
		for _, address := range found {
			// This only asks for a route, and sends nothing.
			conn, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(address))
			if err != nil {
				continue
			}
			ip := conn.LocalAddr().(*net.UDPAddr).AddrPort().Addr().Unmap()
			_ = conn.Close()
			if !ip.IsLoopback() {
				return ip, nil
			}
			loopback = ip
		}
	}
	addresses, err := net.InterfaceAddrs()
	if err != nil {
		return netip.Addr{}, err
	}
	return soleAddress(addresses, loopback)
}

// soleAddress counts IPv6 only where there is no IPv4. A seed on loopback decides
// nothing while there is a choice: a machine's own name often resolves to it.
func soleAddress(addresses []net.Addr, fallback netip.Addr) (netip.Addr, error) {
	var ips []netip.Addr
	for _, address := range addresses {
		if ip := ipOf(address); ip.IsGlobalUnicast() {
			ips = append(ips, ip)
		}
	}
	if slices.ContainsFunc(ips, netip.Addr.Is4) {
		ips = slices.DeleteFunc(ips, netip.Addr.Is6)
	}
	switch {
	case len(ips) == 1:
		return ips[0], nil
	case len(ips) > 1:
		return netip.Addr{}, fmt.Errorf("this machine has several: %v", ips)
	case fallback.IsValid():
		return fallback, nil
	}
	return netip.Addr{}, errors.New("this machine has none but loopback")
}

func ipOf(ofInterface net.Addr) netip.Addr {
	network, _ := netip.ParsePrefix(ofInterface.String())
	return network.Addr()
}

// reachable gives a listener on every interface the node's advertised IP address.
func reachable(listener net.Addr, ip netip.Addr) netip.AddrPort {
	if listener == nil {
		return netip.AddrPort{}
	}
	address, _ := netip.ParseAddrPort(listener.String())
	if !address.Addr().IsUnspecified() {
		ip = address.Addr().WithZone("")
	}
	return netip.AddrPortFrom(ip, address.Port())
}
