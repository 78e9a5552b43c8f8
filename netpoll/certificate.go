package netpoll

import (
	"crypto/x509"
	"net"
)

// PeerCertificate returns the verified certificate of the client on a socket
// that was given to a Greeter, or nil if it has none.
func PeerCertificate(socket net.Conn) *x509.Certificate {
	if certified, ok := socket.(interface{ PeerCertificate() *x509.Certificate }); ok {
		return certified.PeerCertificate()
	}
	return nil
}
