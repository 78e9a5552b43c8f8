package cluster

import (
	"slices"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/gossip"
	"github.com/rotamq/rota/internal/cluster/meta"
)

// Clients are what the metadata group needs of MQTT, as in meta.Hooks.
type Clients interface {
	PublishWill(clientID string, will []byte, done func())
}

func (n *Node) openMeta() (err error) {
	s := n.options.Settings
	n.meta, err = meta.Open(meta.Options{
		Dir: metaDir(folderIn(s.Data)), Self: n.gossip.Self().Node(), Expect: s.Founders(), Log: n.options.Log,
	})
	if err == nil {
		n.gossip.SetFounded(n.meta.Founded())
	}
	return err
}

// Meta returns the metadata group.
func (n *Node) Meta() *meta.Group { return n.meta }

func (n *Node) startMeta(e *engine.Engine, clients Clients) error {
	n.background.Go(func() {
		select {
		case err := <-n.gossip.Failed():
			n.fail(err)
		case <-n.ctx.Done():
		}
	})
	return n.meta.Start(n.mesh, meta.Hooks{
		Founded: func(cluster uint64) {
			n.gossip.SetFounded(cluster)
			n.background.Go(n.followPeers)
		},
		MayFound:  n.gossip.MayFound,
		LeaseLost: e.WakeLoops, PublishWill: clients.PublishWill,
		Settle: e.SettleRetained, Kept: e.WakeLoops, Charge: e.ChargeState,
	}, n.fail)
}

func (n *Node) fail(err error) {
	select {
	case n.failed <- err:
	default:
	}
}

// foreign reports a node that has the cluster's name and secret, but was founded apart from it.
func (n *Node) foreign(m gossip.Member) bool {
	ours := n.meta.Founded()
	return ours != 0 && m.Founded != 0 && m.Founded != ours
}

// admit returns the peers to link with, and tells the metadata group of them.
func (n *Node) admit(live []gossip.Member) (peers []gossip.Member) {
	var members []meta.Member
	var refused []uint64
	for _, m := range live {
		if !n.foreign(m) {
			peers, members = append(peers, m), append(members, meta.Member{ID: m.ID, Name: m.Name, Expect: m.Expect, Cluster: m.Founded})
		} else if refused = append(refused, m.ID); !slices.Contains(n.refused, m.ID) {
			n.options.Log.Warn("refused a node of another cluster that has the same name and secret; "+
				"with an empty data directory it would join this one", "node", m.Name, "address", m.Control)
		}
	}
	n.refused = refused
	n.meta.SetMembers(members)
	return peers
}

// awaitLease keeps the first clients from missing retained messages or durable state, if enough nodes are there to grant one.
func (n *Node) awaitLease(prepared func() bool) {
	peers, expect := slices.DeleteFunc(slices.Clone(n.gossip.Peers()), n.foreign), n.options.Settings.Founders()
	if (expect == 0 || len(peers)+1 < expect) && !slices.ContainsFunc(peers, func(m gossip.Member) bool { return m.Founded != 0 }) {
		return
	}
	for deadline := time.Now().Add(syncTimeout); !prepared() && len(n.failed) == 0 && time.Now().Before(deadline); {
		time.Sleep(2 * time.Millisecond)
	}
}
