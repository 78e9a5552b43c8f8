// Package proxy reads the header of the PROXY protocol, versions 1 and 2, with
// which a load balancer names the client that it speaks for.
package proxy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

const (
	signature1 = "PROXY "
	signature2 = "\r\n\r\n\x00\r\nQUIT\n"

	sizeMax1   = 107
	fixedSize2 = 16

	commandLocal = 0x20
	commandProxy = 0x21
	tcpOverIPv4  = 0x11
	tcpOverIPv6  = 0x21
)

// ErrMissing is input that starts with something else.
var ErrMissing = errors.New("the PROXY header is missing")

// Starts reports whether input, which may be incomplete, starts like a header.
func Starts(input []byte) bool { return startsLike(input, signature1) || startsLike(input, signature2) }

func startsLike(input []byte, signature string) bool {
	n := min(len(input), len(signature))
	return string(input[:n]) == signature[:n]
}

// Parse reads the header that input starts with. size is 0 if it is incomplete,
// and at most 65,551. client is not valid if the header names no TCP client, as
// in a health check.
func Parse(input []byte) (client netip.AddrPort, size int, err error) {
	switch {
	case startsLike(input, signature1):
		return parseText(input)
	case startsLike(input, signature2):
		return parseBinary(input)
	}
	return netip.AddrPort{}, 0, ErrMissing
}

func parseText(input []byte) (client netip.AddrPort, size int, err error) {
	line, _, complete := bytes.Cut(input[:min(len(input), sizeMax1)], []byte("\r\n"))
	if !complete {
		if len(input) >= sizeMax1 {
			err = fmt.Errorf("the PROXY header does not end within %d bytes", sizeMax1)
		}
		return client, 0, err
	}
	fields := strings.Split(string(line), " ")
	if fields[1] == "UNKNOWN" {
		return client, len(line) + 2, nil
	}
	if len(fields) == 6 {
		source, sourceOK := parseEndpoint(fields[1], fields[2], fields[4])
		if _, ok := parseEndpoint(fields[1], fields[3], fields[5]); ok && sourceOK {
			return source, len(line) + 2, nil
		}
	}
	return client, 0, fmt.Errorf("the PROXY header %q is malformed", line)
}

func parseEndpoint(family, host, port string) (netip.AddrPort, bool) {
	address, addressErr := netip.ParseAddr(host)
	number, portErr := strconv.ParseUint(port, 10, 16)
	inFamily := family == "TCP4" && address.Is4() || family == "TCP6" && address.Is6()
	ok := addressErr == nil && portErr == nil && inFamily && address.Zone() == ""
	return netip.AddrPortFrom(address.Unmap(), uint16(number)), ok
}

func parseBinary(input []byte) (client netip.AddrPort, size int, err error) {
	if len(input) < fixedSize2 {
		return client, 0, nil
	}
	command, family := input[12], input[13]
	if command != commandLocal && command != commandProxy {
		return client, 0, fmt.Errorf("the PROXY header has the unknown version and command %#02x", command)
	}
	if size = fixedSize2 + int(binary.BigEndian.Uint16(input[14:])); len(input) < size {
		return client, 0, nil
	}
	if command == commandLocal || family != tcpOverIPv4 && family != tcpOverIPv6 {
		return client, size, nil
	}
	// Two addresses and two ports come first. The extensions after them are skipped.
	body, width := input[fixedSize2:size], 4
	if family == tcpOverIPv6 {
		width = 16
	}
	if len(body) < 2*width+4 {
		return client, 0, errors.New("the PROXY header is too short for its addresses")
	}
	address, _ := netip.AddrFromSlice(body[:width])
	return netip.AddrPortFrom(address.Unmap(), binary.BigEndian.Uint16(body[2*width:])), size, nil
}
