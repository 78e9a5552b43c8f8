package link

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"

	"golang.org/x/crypto/argon2"

	"github.com/rotamq/rota/internal/quietlog"
)

const protocolName = "rota-link"

// DeriveKey returns the cluster's 32-byte key for one purpose. It is slow by
// design, since whoever reaches a cluster port can test guesses of the secret
// offline. Nodes of every version must get the same result.
func DeriveKey(cluster string, secret []byte, purpose string) []byte {
	const passes, kibibytes, threads, size = 2, 19 << 10, 1, 32
	salt := fmt.Appendf(nil, "rota cluster %d:%s %s", len(cluster), cluster, purpose)
	return argon2.IDKey(secret, salt, passes, kibibytes, threads, size)
}

// credentials prove and check that a node knows the cluster's secret.
type credentials struct {
	cluster string
	public  ed25519.PublicKey
	config  *tls.Config
}

func newCredentials(cluster string, secret []byte) (*credentials, error) {
	private := ed25519.NewKeyFromSeed(DeriveKey(cluster, secret, "link"))
	public := private.Public().(ed25519.PublicKey)
	template := &x509.Certificate{Subject: pkix.Name{CommonName: cluster}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		return nil, fmt.Errorf("making a certificate for the cluster %q: %w", cluster, err)
	}
	return &credentials{cluster: cluster, public: public, config: &tls.Config{
		MinVersion:   tls.VersionTLS13,
		NextProtos:   []string{protocolName},
		Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}},
		// TLS proves that the peer holds its certificate's key, and check compares
		// that key afterwards. Failing sooner would tell only one side why.
		InsecureSkipVerify:          true,
		ClientAuth:                  tls.RequireAnyClientCert,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
	}}, nil
}

func (c *credentials) check(state tls.ConnectionState) error {
	if state.NegotiatedProtocol != protocolName || len(state.PeerCertificates) == 0 {
		return refuse(refusedGarbage, "it speaks TLS, but not %s", protocolName)
	}
	switch theirs := state.PeerCertificates[0]; {
	case c.public.Equal(theirs.PublicKey):
		return nil
	case theirs.Subject.CommonName != c.cluster:
		return refuse(refusedCluster, "its cluster is %q, and this one is %q", quietlog.Clip(theirs.Subject.CommonName), c.cluster)
	default:
		return refuse(refusedSecret, "every node of %q needs the same secret", c.cluster)
	}
}
