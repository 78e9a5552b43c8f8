package access

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
)

// A fingerprint tells whether a hash or key is still the same, without giving it away.
type fingerprint string

func fingerprintOf(parts ...string) fingerprint {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return fingerprint(base64.RawURLEncoding.EncodeToString(sum[:16]))
}

type storedIdentity struct {
	Login   *login     `json:"login,omitzero"`
	Address netip.Addr `json:"address,omitzero"`
	AMQP    bool       `json:"amqp,omitzero"`
}

// Append writes the identity, which holds no secret, so that a will can be checked after a restart.
func (id *Identity) Append(dst []byte) []byte {
	return append(dst, must(json.Marshal(storedIdentity{id.login, id.address, id.amqp}))...)
}

// RestoreIdentity reads exactly what Append wrote. If the login no longer holds, its Rights are Revoked.
func (g *Gate) RestoreIdentity(stored []byte) (Identity, error) {
	var s storedIdentity
	if err := json.Unmarshal(stored, &s); err != nil {
		return Identity{}, fmt.Errorf("a stored identity: %w", err)
	}
	return Identity{gate: g, login: s.Login, address: s.Address, amqp: s.AMQP}, nil
}
