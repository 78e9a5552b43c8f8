package gossip

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"

	"github.com/hashicorp/memberlist"
)

// A run is a member that memberlist holds to be alive.
type run struct {
	Member
	leaving bool // it has said goodbye
}

// Self returns this node.
func (g *Gossip) Self() Member {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.self
}

// Peers returns the latest run of every other live node, by name.
func (g *Gossip) Peers() []Member {
	self, latest := g.Self(), map[uint64]Member{}
	for _, m := range g.alive() {
		if self.clash(m) == nil && m.Born > latest[m.ID].Born {
			latest[m.ID] = m
		}
	}
	return slices.SortedFunc(maps.Values(latest), func(a, b Member) int {
		return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
	})
}

// alive includes this node, and runs that have ended unnoticed.
func (g *Gossip) alive() (members []Member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, r := range g.runs {
		members = append(members, r.Member)
	}
	return members
}

func (g *Gossip) isAlive(name string) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.runs[name] != nil
}

// watch reports the peers whenever they have changed. memberlist's callbacks
// hold its lock, so they leave that to this goroutine.
func (g *Gossip) watch(changed func([]Member)) {
	var last []Member
	for {
		select {
		case <-g.stirred:
		case <-g.ctx.Done():
			return
		}
		signal(g.missed)
		if peers := g.Peers(); !slices.Equal(peers, last) {
			g.logArrivals(last, peers)
			changed(peers)
			signal(g.altered)
			last = peers
		}
	}
}

func (g *Gossip) logArrivals(before, now []Member) {
	for _, m := range now {
		if !slices.ContainsFunc(before, func(old Member) bool { return old.run() == m.run() }) {
			g.log.Info("a node is up", "node", m.Name, "address", m.Control)
		}
	}
}

func signal(wake chan struct{}) {
	select {
	case wake <- struct{}{}:
	default:
	}
}

// delegate takes memberlist's callbacks.
type delegate struct{ *Gossip }

func (d delegate) NodeMeta(int) []byte {
	meta, _ := json.Marshal(d.Self()) // none of its fields can fail
	return meta
}

// NotifyAlive keeps out a node that only a third one has a version in common with.
func (d delegate) NotifyAlive(node *memberlist.Node) error {
	var m Member
	if err := json.Unmarshal(node.Meta, &m); err != nil {
		return err
	}
	err := d.Self().Speaks.check(m.Speaks)
	d.log.refusal(cannotJoinLine, node.Address(), err)
	return err
}

func (d delegate) NotifyJoin(node *memberlist.Node) {
	var m Member
	_ = json.Unmarshal(node.Meta, &m) // NotifyAlive has passed it
	d.mu.Lock()
	defer d.mu.Unlock()
	d.runs[node.Name] = &run{Member: m}
	d.notePresent(m)
	signal(d.stirred)
}

func (d delegate) NotifyUpdate(node *memberlist.Node) { d.NotifyJoin(node) }

func (d delegate) NotifyLeave(node *memberlist.Node) {
	defer signal(d.stirred)
	d.mu.Lock()
	defer d.mu.Unlock()
	gone := d.runs[node.Name]
	delete(d.runs, node.Name)
	if gone == nil || gone.clash(d.self) != nil {
		return
	}
	for _, r := range d.runs {
		if gone.clash(r.Member) != nil {
			return // another run stands for the node
		}
	}
	if d.noteAbsent(gone); gone.leaving {
		d.log.Info("a node has left", "node", gone.Name)
	} else {
		d.log.Warn("a node is down", "node", gone.Name, "address", gone.Control)
	}
}

// NotifyMsg takes a goodbye, which is the name of a run. memberlist does not
// tell its callbacks whether a node left or failed.
func (d delegate) NotifyMsg(goodbye []byte) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if r := d.runs[string(goodbye)]; r != nil {
		r.leaving = true
	}
}

func (delegate) GetBroadcasts(int, int) [][]byte { return nil }
func (delegate) LocalState(bool) []byte          { return nil }
func (delegate) MergeRemoteState([]byte, bool)   {}
