package access

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"github.com/rotamq/rota/internal/textfile"
)

const (
	maxKeys       = 32
	minRSABits    = 2048
	minSecretSize = 32
)

// A signingKey takes only the algorithms of its type, whatever a token asks for.
type signingKey struct {
	id          string // from a JWK set; may be empty
	key         any
	algorithms  []string
	fingerprint fingerprint
}

func parseSecret(text string) ([]signingKey, error) {
	switch {
	case len(text) < minSecretSize:
		return nil, fmt.Errorf("the secret has fewer than %d bytes", minSecretSize)
	case strings.Contains(text, "-----BEGIN") || strings.Contains(text, `"kty"`):
		return nil, errors.New("this is a key, not a shared secret; use jwt_key_file")
	}
	return []signingKey{{key: []byte(text), algorithms: []string{"HS256", "HS384", "HS512"}, fingerprint: fingerprintOf(text)}}, nil
}

func parsePublicKeys(text string) (keys []signingKey, err error) {
	if strings.HasPrefix(text, "{") {
		keys, err = parseKeySet(text)
	} else {
		keys, err = parsePEMKeys(text)
	}
	if err == nil && (len(keys) == 0 || len(keys) > maxKeys) {
		err = fmt.Errorf("want 1 to %d public signing keys, as PEM or a JWK set", maxKeys)
	}
	return keys, err
}

func newSigningKey(public any) (signingKey, error) {
	key := signingKey{key: public}
	switch public := public.(type) {
	case *rsa.PublicKey:
		if public.N.BitLen() < minRSABits {
			return key, fmt.Errorf("an RSA key needs at least %d bits", minRSABits)
		}
		key.algorithms = []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"}
	case *ecdsa.PublicKey:
		key.algorithms = map[int][]string{256: {"ES256"}, 384: {"ES384"}, 521: {"ES512"}}[public.Params().BitSize]
	case ed25519.PublicKey:
		if len(public) == ed25519.PublicKeySize {
			key.algorithms = []string{"EdDSA"}
		}
	}
	der, err := x509.MarshalPKIXPublicKey(public)
	if err != nil || key.algorithms == nil {
		return key, errors.New("want an RSA, P-256, P-384, P-521 or Ed25519 key")
	}
	key.fingerprint = fingerprintOf(string(der))
	return key, nil
}

func parsePEMKeys(text string) (keys []signingKey, _ error) {
	for block, rest := pem.Decode(textfile.CleanPEM(text)); block != nil; block, rest = pem.Decode(rest) {
		key, err := parsePEMKey(block)
		if err != nil {
			return nil, fmt.Errorf("key %d: %w", len(keys)+1, err)
		}
		keys = append(keys, key)
	}
	if len(keys) != strings.Count(text, "-----BEGIN") {
		return nil, errors.New("a PEM block is damaged")
	}
	return keys, nil
}

func parsePEMKey(block *pem.Block) (_ signingKey, err error) {
	var public any
	switch block.Type {
	case "PUBLIC KEY":
		public, err = x509.ParsePKIXPublicKey(block.Bytes)
	case "RSA PUBLIC KEY":
		public, err = x509.ParsePKCS1PublicKey(block.Bytes)
	case "CERTIFICATE":
		var certificate *x509.Certificate
		if certificate, err = x509.ParseCertificate(block.Bytes); err == nil {
			public = certificate.PublicKey
		}
	default:
		err = fmt.Errorf("want a PUBLIC KEY or a CERTIFICATE, not %.40q", block.Type)
	}
	if err != nil {
		return signingKey{}, err
	}
	return newSigningKey(public)
}

// A webKey is a public key as RFC 7517 and 7518 write it.
type webKey struct {
	Kty, Kid, Use, Alg, Crv string
	N, E, X, Y              base64URL
}

type base64URL []byte

func (b *base64URL) UnmarshalText(text []byte) (err error) {
	*b, err = base64.RawURLEncoding.DecodeString(strings.TrimRight(string(text), "="))
	return err
}

func parseKeySet(text string) (keys []signingKey, _ error) {
	var set struct{ Keys []webKey }
	if err := json.Unmarshal([]byte(text), &set); err != nil {
		return nil, fmt.Errorf("not a JWK set: %w", err)
	}
	for i, web := range set.Keys {
		if web.Use == "enc" {
			continue
		}
		key, err := newSigningKey(web.public())
		if err == nil && web.Alg != "" {
			if !slices.Contains(key.algorithms, web.Alg) {
				err = fmt.Errorf("its alg %.20q is not one of %v", web.Alg, key.algorithms)
			}
			key.algorithms = []string{web.Alg}
		}
		if err != nil {
			return nil, fmt.Errorf("key %d: %w", i+1, err)
		}
		key.id = web.Kid
		keys = append(keys, key)
	}
	return keys, nil
}

// public is nil for a key that is malformed or of another type.
func (k webKey) public() any {
	curve := map[string]elliptic.Curve{"P-256": elliptic.P256(), "P-384": elliptic.P384(), "P-521": elliptic.P521()}[k.Crv]
	switch {
	case k.Kty == "RSA" && len(k.E) > 0 && len(k.E) <= 4:
		return &rsa.PublicKey{N: new(big.Int).SetBytes(k.N), E: int(new(big.Int).SetBytes(k.E).Int64())}
	case k.Kty == "OKP" && k.Crv == "Ed25519":
		return ed25519.PublicKey(k.X)
	case k.Kty == "EC" && curve != nil:
		const uncompressed = 4
		if key, err := ecdsa.ParseUncompressedPublicKey(curve, slices.Concat(base64URL{uncompressed}, k.X, k.Y)); err == nil {
			return key
		}
	}
	return nil
}
