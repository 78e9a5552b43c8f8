package meta

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/rotamq/rota/internal/cluster/codec"
	"github.com/rotamq/rota/internal/store/disk"
)

// A message between nodes is one of these, a cluster's ID, and for kindRaft Raft's own.
//
// Of the nodes that expect N, the one with the lowest ID invites the next N-1,
// and founds the cluster when all have promised. A promise is on disk, and
// binds until its founder frees it, so no node counts towards two clusters.
const (
	kindRaft = iota + 1
	kindInvite
	kindPromise
	kindFree
	kindRetired // with the receiver's Standing
)

// A node that waits to be let in says so every waitTicks, the first time after a tenth of that.
const waitTicks = 200

const charterName = "charter"

var errBadCharter = errors.New("the file " + charterName + " is damaged")

// A charter is the cluster that a node belongs to, or has promised to found.
type charter struct {
	Cluster     uint64 `json:"cluster,string"`
	Founder     uint64 `json:"founder,string,omitempty"` // set while it is only a promise
	FounderName string `json:"founderName,omitempty"`

	// Rejoins is set for a node that once had a cluster, and so must not found one.
	Rejoins bool `json:"rejoins,omitempty"`
	// With either of these the node must never take part under its ID again.
	Forgotten bool     `json:"forgotten,omitempty"`
	Retired   Standing `json:"retired,omitempty"`
}

func (c charter) founded() bool { return c.Cluster != 0 && c.Founder == 0 }

func readCharter(dir disk.Dir) (c charter, _ error) {
	mapping, err := dir.Map(charterName)
	if err != nil {
		return c, err
	}
	defer mapping.Unmap()
	if err := json.Unmarshal(mapping.Bytes, &c); err != nil {
		return c, fmt.Errorf("%w: %w", errBadCharter, err)
	}
	return c, nil
}

func writeCharter(dir disk.Dir, c charter) error {
	text, err := json.Marshal(c)
	if err != nil {
		return err
	}
	return disk.Replace(dir, charterName, append(text, '\n'))
}

func (g *Group) setCharter(c charter) error {
	if err := writeCharter(g.dir, c); err != nil {
		return err
	}
	if g.charter = c; c.founded() {
		g.attempt = attempt{}
		g.founded.Store(c.Cluster)
		g.hooks.Founded(c.Cluster)
	}
	return nil
}

// An attempt is this node's at founding. It is given up by forgetting it.
type attempt struct {
	cluster          uint64
	voters, promised []uint64
}

// founders returns the voters of the cluster that this node would found, or nil.
func (g *Group) founders() []uint64 {
	ids := []uint64{g.self.ID}
	for _, m := range g.members {
		switch {
		case m.Cluster != 0:
			if g.ticks%waitTicks == waitTicks/10 {
				g.log.Warn("another node reports a cluster, so this one waits for that cluster's majority to let it in", "node", m.Name)
			}
			return nil
		case m.Expect == g.expect:
			ids = append(ids, m.ID)
		case m.Expect != 0 && g.expect != 0:
			g.quiet.Warn("a node expects another number of founders, so it does not count as one", "node", m.Name, "its", m.Expect, "ours", g.expect)
		}
	}
	if slices.Sort(ids); g.members == nil || g.expect == 0 || len(ids) < g.expect {
		return nil
	}
	if g.charter.Rejoins || g.hooks.MayFound != nil && !g.hooks.MayFound() {
		return nil
	}
	return ids[:g.expect]
}

// found takes the next step towards a cluster, on each tick until there is one.
func (g *Group) found() error {
	if promise := g.charter; promise.Founder != 0 {
		// A founder that was wiped can free nobody.
		if slices.ContainsFunc(g.members, func(m Member) bool { return m.Name == promise.FounderName && m.ID != promise.Founder }) {
			return g.setCharter(charter{})
		}
		if !g.post(promise.Founder, kindPromise, promise.Cluster, nil) {
			g.quiet.Warn("waiting for the node that began to found the cluster", "node", promise.FounderName)
		}
		return nil
	}
	voters, a := g.founders(), &g.attempt
	if voters == nil || voters[0] != g.self.ID {
		*a = attempt{}
		return nil
	}
	if !slices.Equal(voters, a.voters) {
		*a = attempt{cluster: cmp.Or(rand.Uint64(), 1), voters: voters}
	}
	if len(a.promised) < len(voters)-1 {
		for _, id := range voters[1:] {
			g.post(id, kindInvite, a.cluster, nil)
		}
		return nil
	}
	// The log comes first. Without the charter it was never spoken of, and recover discards it.
	if err := g.replica.Found(voters); err != nil {
		return err
	}
	g.log.Info("founded the cluster", "voters", len(voters))
	return g.setCharter(charter{Cluster: a.cluster})
}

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
