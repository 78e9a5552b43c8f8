package gossip

import (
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

// An Absentee is a node that has been a peer, and is worth looking for.
type Absentee struct {
	ID      uint64         `json:"id"`
	Name    string         `json:"name"`
	Control netip.AddrPort `json:"control"`

	Since time.Time `json:"-"` // or when this node started, if that is later
	Left  bool      `json:"-"` // it said goodbye
}

func absentee(m Member) Absentee { return Absentee{ID: m.ID, Name: m.Name, Control: m.Control} }

// loadKnown returns the peers of earlier runs.
func loadKnown(dir string) (known []Absentee, _ error) {
	if err := readJSON(dir, knownFile, &known); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	for i := range known {
		known[i].Since = time.Now()
	}
	return known, nil
}

// HasPeers reports whether the node that has used dir remembers any other.
func HasPeers(dir string) bool {
	known, err := loadKnown(dir)
	return len(known) > 0 || err != nil
}

// CopyPeers lets a new node look for the peers of an old one, as far as they can be read.
func CopyPeers(from, to string) error {
	known, _ := loadKnown(from)
	return writeJSON(to, knownFile, known)
}

// Forget stops the search for absent nodes that will not come back.
func (g *Gossip) Forget(gone func(id uint64) bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := len(g.absent)
	if g.absent = slices.DeleteFunc(g.absent, func(a Absentee) bool { return gone(a.ID) }); len(g.absent) < before {
		signal(g.altered)
	}
}

// Absent returns the nodes that have been peers and are not now, the latest first.
func (g *Gossip) Absent() []Absentee {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.absent = slices.DeleteFunc(g.absent, func(a Absentee) bool { return time.Since(a.Since) > forgetAfter })
	return slices.Clone(g.absent)
}

// noteAbsent needs mu.
func (g *Gossip) noteAbsent(r *run) {
	a := absentee(r.Member)
	a.Since, a.Left = time.Now(), r.leaving
	g.notePresent(r.Member)
	g.absent = slices.Insert(g.absent[:min(len(g.absent), maxKnown-1)], 0, a)
}

// notePresent needs mu. A node that has a name takes the place of one that had it.
func (g *Gossip) notePresent(m Member) {
	g.absent = slices.DeleteFunc(g.absent, func(a Absentee) bool { return a.ID == m.ID || a.Name == m.Name })
}

// keepKnown stores where to look after a restart. It has a goroutine of its own,
// so that a slow disk delays nothing else.
func (g *Gossip) keepKnown() {
	for stopping := false; !stopping; {
		select {
		case <-g.altered:
		case <-g.ctx.Done():
			stopping = true
		}
		var known []Absentee
		for _, peer := range g.Peers() {
			known = append(known, absentee(peer))
		}
		if err := writeJSON(g.options.Dir, knownFile, append(known, g.Absent()...)); err != nil {
			g.log.once("cannot store the addresses of the other nodes", "", "error", err)
		}
	}
}
