package meta

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/rotamq/rota/internal/cluster/codec"
)

// A message between nodes is one of these, a cluster's ID, and for kindRaft Raft's own.
const (
	kindRaft = iota + 1
	kindInvite
	kindPromise
	kindFree
	kindRetired // with the receiver's Standing
)

func envelope(kind, cluster uint64, body []byte) []byte {
	e := make(codec.Encoder, 0, 16+len(body))
	e.Numbers(kind, cluster)
	return append(e, body...)
}

func (g *Group) post(to, kind, cluster uint64, body []byte) bool {
	return g.network.post(to, envelope(kind, cluster, body))
}

func (g *Group) receive(from uint64, message []byte) error {
	d, a := codec.Decoder{Rest: message}, &g.attempt
	kind, cluster := d.Number(), d.Number()
	sender := slices.IndexFunc(g.members, func(m Member) bool { return m.ID == from })
	switch {
	case cluster == 0:
	case kind == kindRaft:
		return g.receiveRaft(from, cluster, d.Rest)
	case kind == kindRetired && cluster == g.charter.Cluster:
		return g.retire(Standing(d.Number()))
	case kind == kindInvite && g.charter.Cluster == 0 && a.cluster == 0 && sender >= 0 && g.founders() != nil:
		if err := g.setCharter(charter{Cluster: cluster, Founder: from, FounderName: g.members[sender].Name}); err != nil {
			return err
		}
		return g.found()
	case kind == kindPromise && cluster == a.cluster:
		if slices.Contains(a.voters, from) && !slices.Contains(a.promised, from) {
			a.promised = append(a.promised, from)
		}
	case kind == kindPromise && cluster != g.charter.Cluster:
		g.post(from, kindFree, cluster, nil)
	case kind == kindFree && cluster == g.charter.Cluster && from == g.charter.Founder:
		return g.setCharter(charter{})
	}
	return nil
}

// receiveRaft joins the first cluster that speaks to this node as a member.
func (g *Group) receiveRaft(from, cluster uint64, message []byte) error {
	if !g.charter.founded() {
		g.log.Info("joined the cluster")
		if err := g.setCharter(charter{Cluster: cluster}); err != nil {
			return err
		}
	}
	if cluster != g.charter.Cluster {
		g.quiet.Warn("refused a node of another cluster that has the same name and secret", "node", fmt.Sprintf("%016x", from))
		return nil
	}
	if g.dismissed(from) {
		return nil
	}
	err := g.replica.Step(from, message)
	if errors.Is(err, ErrForgotten) {
		g.charter.Forgotten = true
		return cmp.Or(writeCharter(g.dir, g.charter), err)
	}
	return err
}
