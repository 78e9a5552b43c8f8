package access

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/internal/access/passwd"
)

// digestKey makes the remembered digests useless outside this process.
var digestKey = []byte(rand.Text())

func keyedDigest(parts ...[]byte) []byte {
	mac := hmac.New(sha256.New, digestKey)
	for _, part := range parts {
		mac.Write(binary.BigEndian.AppendUint64(nil, uint64(len(part))))
		mac.Write(part)
	}
	return mac.Sum(nil)
}

// accounts are the users of a password file. A nil one has none.
type accounts struct {
	byName map[string]*account
	hashes []passwd.Hash
}

type account struct {
	hash        passwd.Hash
	fingerprint fingerprint
	// verified is the keyed digest of the password, once it has passed the slow hash.
	verified atomic.Pointer[[]byte]
}

func loadAccounts(path string) (*accounts, error) {
	if path == "" {
		return nil, nil
	}
	file, err := passwd.Read(path)
	if err != nil {
		return nil, err
	}
	all := &accounts{byName: map[string]*account{}}
	for user, hash := range file.Users() {
		all.byName[user], all.hashes = &account{hash: hash, fingerprint: fingerprintOf(hash.String())}, append(all.hashes, hash)
	}
	return all, nil
}

// find returns nil unless the user has that very hash.
func (all *accounts) find(user string, hash fingerprint) *account {
	if all == nil {
		return nil
	}
	if a := all.byName[user]; a != nil && a.fingerprint == hash {
		return a
	}
	return nil
}

// inherit keeps the verified passwords that a reload has not changed.
func (all *accounts) inherit(old *accounts) {
	if all == nil || all == old {
		return
	}
	for user, a := range all.byName {
		if before := old.find(user, a.fingerprint); before != nil {
			a.verified.Store(before.verified.Load())
		}
	}
}

// verify names the hash that the password matches.
func (all *accounts) verify(queue *hashQueue, deadline time.Time, from netip.Addr, user string, password []byte) (fingerprint, error) {
	if len(all.hashes) == 0 || len(password) > passwd.MaxPassword {
		return "", ErrBadLogin
	}
	// An unknown user costs what some real one does, and always the same one, so that timing tells no names.
	decoy := &account{hash: all.hashes[binary.BigEndian.Uint64(keyedDigest([]byte(user)))%uint64(len(all.hashes))]}
	a, known := all.byName[user]
	if !known {
		a = decoy
	}
	digest := keyedDigest([]byte(user), password)
	remembered := func() bool {
		verified := a.verified.Load()
		return verified != nil && hmac.Equal(*verified, digest)
	}
	good := remembered()
	if !good && !queue.run(deadline, from, func() {
		// Another connection of the same user may have been ahead in the queue.
		if good = remembered() || a.hash.Matches(password) && known; good {
			a.verified.Store(&digest)
		}
	}) {
		return "", ErrBusy
	}
	if !good {
		return "", ErrBadLogin
	}
	return a.fingerprint, nil
}
