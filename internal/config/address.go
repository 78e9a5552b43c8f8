package config

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strconv"
	"strings"
	"unicode"
)

func checkAddress(address string) error {
	host, port, err := net.SplitHostPort(address)
	if err != nil || strings.ContainsFunc(host, func(r rune) bool { return r <= ' ' || r == '/' || r > unicode.MaxASCII }) {
		return errors.New("want HOST:PORT, such as 127.0.0.1:1883 or [::1]:1883")
	}
	if _, err := strconv.ParseUint(port, 10, 16); err != nil {
		return errors.New("want a port from 0 to 65535")
	}
	return nil
}

// IsLoopback reports whether a host, with or without a port, is localhost or a
// loopback address. It resolves no names: what a name points at can change.
func IsLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.TrimSuffix(strings.TrimPrefix(address, "["), "]")
	}
	if strings.EqualFold(host, "localhost") {
		return true
	}
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback()
}

func checkHost(host string) error {
	_, err := netip.ParseAddr(strings.Trim(host, "[]"))
	if err != nil && (strings.Contains(host, "*") || checkAddress(host+":0") != nil) {
		return errors.New("want a host name without a port, such as rota.example.com")
	}
	return nil
}

func checkOrigin(origin string) error {
	u, err := url.Parse(origin)
	if err != nil || u.Host == "" || strings.Contains(u.Host, "*") || !strings.EqualFold(origin, u.Scheme+"://"+u.Host) {
		return errors.New("want an origin without a path, such as https://app.example.com or http://localhost:3000")
	}
	return nil
}

func checkEach(items []string, check func(string) error) error {
	for _, item := range items {
		if err := check(item); err != nil {
			return fmt.Errorf("%.64q: %w", item, err)
		}
	}
	return nil
}

// An AddressRange is the IP addresses from Low to High, inclusive.
type AddressRange struct{ Low, High netip.Addr }

// Contains takes an IPv4 address in either of its forms.
func (r AddressRange) Contains(address netip.Addr) bool {
	address = address.Unmap().WithZone("")
	return r.Low.Compare(address) <= 0 && address.Compare(r.High) <= 0
}

// parseNetwork reads a network or a single address.
func parseNetwork(text string) (netip.Prefix, error) {
	host, bits, masked := strings.Cut(text, "/")
	address, err := parseIP(host)
	if !masked {
		bits = strconv.Itoa(address.BitLen())
	}
	network, bad := netip.ParsePrefix(address.String() + "/" + bits)
	if err != nil || bad != nil {
		return netip.Prefix{}, errors.New("want an IP address or a network, such as 10.0.0.7 or 10.0.0.0/8")
	}
	return network.Masked(), nil
}

func parseIP(text string) (netip.Addr, error) {
	address, err := netip.ParseAddr(strings.Trim(text, "[] "))
	return address.Unmap().WithZone(""), err
}

func parseAddressRange(text string) (AddressRange, error) {
	errRange := fmt.Errorf("%.64q is not an address, a network such as 10.0.0.0/8, or a range such as 10.0.0.1-10.0.0.9", text)
	if from, to, ranged := strings.Cut(text, "-"); ranged {
		low, lowErr := parseIP(from)
		high, highErr := parseIP(to)
		if lowErr != nil || highErr != nil || low.Is4() != high.Is4() || high.Less(low) {
			return AddressRange{}, errRange
		}
		return AddressRange{low, high}, nil
	}
	network, err := parseNetwork(text)
	if err != nil {
		return AddressRange{}, errRange
	}
	last := network.Addr().AsSlice()
	for bit := network.Bits(); bit < 8*len(last); bit++ {
		last[bit/8] |= 0x80 >> (bit % 8)
	}
	high, _ := netip.AddrFromSlice(last)
	return AddressRange{network.Addr(), high}, nil
}
