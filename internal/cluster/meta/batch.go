package meta

import (
	"time"

	"github.com/rotamq/rota/internal/cluster/codec"
)

const (
	// A batch's retained messages, and its claims, each stop at a size between these.
	// It shrinks when a batch takes slowTime, since the lease rides on the batches.
	batchBytesMin, batchBytesMax = 64 << 10, 1 << 20
	slowTime                     = 400 * time.Millisecond
	// A batch is proposed again after retryTime, and as much again for each batchBytesMax.
	retryTime = 300 * time.Millisecond
)

// A batch is the one entry that this node has under way. All that comes up
// meanwhile goes into the next, so a storm makes batches larger and not more.
type batch struct {
	entry   codec.Encoder
	number  uint64
	madeAt  time.Duration
	retryAt time.Duration
	leader  uint64 // when it was last proposed
	claims  []*Claim
	ticket  uint64
	resigns bool
}

// finishBatch acts on the batch under way once it has been applied.
func (g *Group) finishBatch() error {
	b, self := &g.batch, g.state.nodes[g.self.ID]
	if b.entry == nil || self.position != (position{g.self.Born, b.number}) {
		return nil
	}
	if self.epoch != g.granted {
		if err := g.vetEpoch(self.epoch); err != nil {
			return err
		}
	}
	if g.now()-b.madeAt >= slowTime {
		g.batchBytes = max(g.batchBytes/2, batchBytesMin)
	} else if len(b.entry) >= g.batchBytes {
		g.batchBytes = min(g.batchBytes*2, batchBytesMax)
	}
	g.Epoch() // which gives up one whose lease has run out
	if b.entry = nil; self.leased && !g.leaving {
		g.leaseEnd.Store(int64(b.madeAt + leaseTime - leaseMargin))
		if self.epoch != g.granted {
			g.granted = self.epoch
			g.epoch.Store(self.epoch)
		}
	}
	for _, section := range g.state.sections {
		section.Taken()
	}
	for _, c := range b.claims {
		c.underWay = false
		g.claimsChanged(c.client)
	}
	if b.claims = nil; g.outbox.kept.Swap(b.ticket) != b.ticket {
		g.hooks.Kept()
	}
	return nil
}

// batchDue reports that a batch should be proposed, for the first time or again.
func (g *Group) batchDue(now time.Duration) bool {
	switch b, leader := &g.batch, g.replica.Status().Leader; {
	case leader == 0:
		return false
	case b.entry != nil:
		return now >= b.retryAt || leader != b.leader
	case g.leaving:
		return !b.resigns
	default:
		return b.number == 0 || now-b.madeAt >= renewTime || g.hurry+len(g.commands)+len(g.claims.unsent) > 0 || g.outbox.bytes.Load() > 0 ||
			g.HasLease() && g.Epoch() == 0 || g.sectionsDue()
	}
}

func (g *Group) propose(now time.Duration) {
	if !g.batchDue(now) {
		return
	}
	b := &g.batch
	if b.entry == nil {
		g.makeBatch(now)
	}
	b.leader, b.retryAt = g.replica.Status().Leader, now+retryTime*time.Duration(1+len(b.entry)/batchBytesMax)
	g.replica.Propose(b.entry)
}

func (g *Group) makeBatch(now time.Duration) {
	b := &g.batch
	*b = batch{number: b.number + 1, madeAt: now}
	spent := g.granted * codec.Bit(g.Epoch() == 0)
	b.entry.Numbers(g.self.ID, g.self.Born, b.number, g.clock.stamp(), spent)
	b.entry.Text(g.self.Name)
	// A retained will is ahead of the release that follows it, unless Raft is behind.
	b.ticket = g.outbox.take(&b.entry, g.batchBytes)
	// What a client left in the catalog is ahead of the release of its ID.
	for id, section := range g.state.sections {
		if commands := section.Take(g.batchBytes); len(commands) > 0 {
			b.entry.Numbers(opSection, uint64(id))
			b.entry.Field(commands)
		}
	}
	b.entry, g.commands = append(b.entry, g.commands...), nil
	limit := len(b.entry) + g.batchBytes
	for c := range g.claims.unsent {
		if len(b.entry) >= limit {
			break
		}
		encodeHolder(&b.entry, *c.asClaimed())
		b.claims, c.proposed, c.underWay = append(b.claims, c), true, true
		delete(g.claims.unsent, c)
	}
	g.hurry = max(g.hurry-1, 0)
	if b.resigns = g.leaving && g.outbox.bytes.Load() == 0 && !g.sectionsDue(); b.resigns {
		b.entry.Numbers(opLapse, g.self.ID, g.self.Born, b.number)
	}
}
