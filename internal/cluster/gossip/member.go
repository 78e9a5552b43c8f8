package gossip

import (
	"fmt"
	"net/netip"

	"github.com/rotamq/rota/internal/cluster/link"
)

// A Member is one run of a node, as it describes itself. Its JSON is the
// member's metadata, of which memberlist takes 512 bytes.
type Member struct {
	ID        uint64         `json:"id"`
	Name      string         `json:"name"`
	Born      uint64         `json:"born"`
	Control   netip.AddrPort `json:"control"`
	Messaging netip.AddrPort `json:"messaging"`
	MQTT      netip.AddrPort `json:"mqtt,omitzero"`
	AMQP      netip.AddrPort `json:"amqp,omitzero"`
	Expect    int            `json:"expect,omitzero"`
	Founded   uint64         `json:"founded,omitzero"` // the ID of the cluster that it belongs to, if any
	Speaks    versions       `json:"speaks"`
}

// Node returns what links need of the member.
func (m Member) Node() link.Node {
	return link.Node{ID: m.ID, Name: m.Name, Born: m.Born, Addr: m.Messaging.String()}
}

// run is the member's name in memberlist, which refuses a known name at a new
// address until it has found the old one dead. A restart need not wait for that.
func (m Member) run() string { return fmt.Sprintf("%016x-%x", m.ID, m.Born) }

// clash says why two runs cannot both be members, or returns nil.
func (m Member) clash(other Member) error {
	switch {
	case m.ID == other.ID:
		return fmt.Errorf("%w: the node %q at %s has the same ID; start the copy with an empty data directory",
			errCopied, other.Name, other.Control)
	case m.Name == other.Name:
		return fmt.Errorf("%w: the node at %s is also called %q; give each node a --node of its own",
			errDuplicate, other.Control, other.Name)
	}
	return nil
}

// versions are the lowest and highest version of the protocol that a node speaks.
type versions [2]int

// supported are the links' too, so that a node which could not link is not let in.
var supported = versions{link.OldestVersion, link.NewestVersion}

func (v versions) check(theirs versions) error {
	if max(v[0], theirs[0]) > min(v[1], theirs[1]) {
		return fmt.Errorf("%w: that node speaks %d to %d, and this one %d to %d", errVersion, theirs[0], theirs[1], v[0], v[1])
	}
	return nil
}
