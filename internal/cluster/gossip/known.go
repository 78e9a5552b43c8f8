package gossip

import (
	"cmp"
	"errors"
	"io/fs"
	"net/netip"
	"slices"
	"time"
)

const (
	knownFile   = "peers.json"
	maxKnown    = 256
	forgetAfter = 72 * time.Hour // of absence, within one run of this node
)

// An acquaintance is a node that has been a peer, and is worth looking for.
type acquaintance struct {
	ID      uint64         `json:"id"`
	Name    string         `json:"name"`
	Control netip.AddrPort `json:"control"`

	missedSince time.Time // zero while it is a peer
}

func loadKnown(dir string) (known []acquaintance, _ error) {
	if err := readJSON(dir, knownFile, &known); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return known, nil
}

// withPeers returns the peers, and then the earlier acquaintances that are
// neither forgotten nor replaced by one of them.
func withPeers(known []acquaintance, peers []Member, now time.Time) (next []acquaintance) {
	for _, peer := range peers {
		next = append(next, acquaintance{ID: peer.ID, Name: peer.Name, Control: peer.Control})
	}
	for _, a := range known {
		a.missedSince = cmp.Or(a.missedSince, now)
		replaced := slices.ContainsFunc(peers, func(p Member) bool { return p.ID == a.ID || p.Name == a.Name })
		if !replaced && now.Sub(a.missedSince) < forgetAfter && len(next) < maxKnown {
			next = append(next, a)
		}
	}
	return next
}

// remember belongs to the goroutine that looks for nodes.
func (g *Gossip) remember(peers []Member) {
	old := g.known
	g.known = withPeers(old, peers, time.Now())
	if slices.EqualFunc(old, g.known, func(a, b acquaintance) bool { return a.ID == b.ID && a.Control == b.Control }) {
		return
	}
	if err := writeJSON(g.options.Dir, knownFile, g.known); err != nil {
		g.log.once("cannot store the addresses of the other nodes", "", "error", err)
	}
}
