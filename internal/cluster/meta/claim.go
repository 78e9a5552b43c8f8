package meta

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"
)

// claimWaitMax is enough for the lease of a dead holder's node to lapse.
const claimWaitMax = leaseTime + 3*time.Second

// The reasons for which a claim is refused.
var (
	errInUse     = errors.New("the client ID is in use")
	errOtherUser = errors.New("the client ID belongs to another user")
)

// A Request is a new connection's wish for a client ID.
type Request struct {
	Protocol       Protocol
	ClientID, User string
	// Exclusive is false for a connection that would share the ID with others of its user.
	Exclusive bool
	// Will, unless nil, goes to Hooks.PublishWill if this node loses its lease.
	Will []byte
	// Ousted is called, on another goroutine, if a newer connection wins the ID.
	// It must not block, and must lead to Release, which the winner waits for.
	Ousted func(*Claim)
}

// A Claim is a connection's hold on a client ID. Any goroutine may use it.
type Claim struct {
	group    *Group
	onOusted func(*Claim)
	verdict  chan error
	decided  atomic.Bool // by the group, or by the greeting if that stops waiting
	ousted   atomic.Bool
	willOut  atomic.Bool
	granted  bool // set before Claim returns

	// The rest belongs to the group's goroutine.
	holder
	proposed, underWay, wasHeld bool
	// A refusal waits until this rival's node has got as far as proof.
	rival connection
	proof position
}

// Claim returns once the ID's other connections are closed and their wills are
// out. Without a lease it returns at once, and the claim is made on rejoining.
func (g *Group) Claim(r Request) (*Claim, error) {
	c := g.submit(r)
	for deadline := g.now() + claimWaitMax; ; {
		left := min(deadline, time.Duration(g.leaseEnd.Load())) - g.now()
		if left <= 0 && c.decided.CompareAndSwap(false, true) {
			return c, nil
		}
		select {
		case err := <-c.verdict:
			if err != nil {
				return nil, err
			}
			c.granted = true
			return c, nil
		case <-time.After(left):
		}
	}
}

func (g *Group) submit(r Request) *Claim {
	c := &Claim{group: g, onOusted: r.Ousted, verdict: make(chan error, 1), holder: holder{
		client: clientID{r.Protocol, r.ClientID}, connection: connection{g.self.ID, g.self.Born, g.serials.Add(1)},
		stamp: g.clock.stamp(), user: r.User, will: r.Will, exclusive: r.Exclusive,
	}}
	g.do(func() {
		g.claims.byID[c.client] = append(g.claims.byID[c.client], c)
		g.claims.unsent[c] = true
	})
	return c
}

// Release follows the connection's end, and its will. A nil claim has nothing to release.
func (c *Claim) Release() {
	if c != nil {
		c.group.do(func() { c.group.forget(c) })
	}
}

// Granted reports that the majority gave the verdict. It is false for a nil
// claim, and for one that was admitted without a lease or after the longest wait.
func (c *Claim) Granted() bool { return c != nil && c.granted }

// Ousted reports that Request.Ousted has been called, or is about to be.
func (c *Claim) Ousted() bool { return c.ousted.Load() }

// WillOut reports that the other nodes saw to an ousted connection's will while this one was cut off.
func (c *Claim) WillOut() bool { return c.willOut.Load() }

// claims are those of this node's connections.
type claims struct {
	byID     map[clientID][]*Claim
	unsent   map[*Claim]bool
	doubtful map[*Claim]bool // to be compared with the state
}

func (g *Group) forget(c *Claim) {
	all := g.claims.byID[c.client]
	i := slices.Index(all, c)
	if i < 0 {
		return
	}
	if g.claims.byID[c.client] = slices.Delete(all, i, i+1); len(all) == 1 {
		delete(g.claims.byID, c.client)
	}
	delete(g.claims.unsent, c)
	delete(g.claims.doubtful, c)
	if c.proposed {
		encodeClaimant(&g.commands, opRelease, c.client, c.connection)
	}
}

func (g *Group) claimsChanged(client clientID) {
	for _, c := range g.claims.byID[client] {
		g.claims.doubtful[c] = true
	}
}

// contested has this node prove quickly that it is alive, and has released nothing.
func (g *Group) contested(node uint64) {
	if node == g.self.ID {
		g.hurry = proofBatches
	}
}

// proofBatches are enough for one that was put together after a claim lost.
const proofBatches = 2

// asClaimed lets a connection that was admitted unasked win against older ones.
func (c *Claim) asClaimed() *holder {
	c.displaces = c.client.protocol == MQTT || c.decided.Load()
	return &c.holder
}

// reviewClaims reads what became of claims from the state, and not from the
// entries, which a snapshot may have skipped.
func (g *Group) reviewClaims() {
	for c := range g.claims.doubtful {
		if c.underWay || g.claims.unsent[c] || c.Ousted() || g.review(c) {
			delete(g.claims.doubtful, c)
		}
	}
}

// review reports false if it must be repeated though the ID's holders stay the same.
func (g *Group) review(c *Claim) (done bool) {
	holders := g.state.holders[c.client]
	i := slices.IndexFunc(holders, func(h holder) bool { return h.connection == c.connection })
	if i >= 0 && holders[i].standing != orphan {
		if c.wasHeld = true; holders[i].standing == ousted {
			c.oust()
		} else if !slices.ContainsFunc(holders, func(h holder) bool { return h.standing != held }) {
			c.decide(nil)
		}
		return true
	}
	switch rival := g.state.rival(c.asClaimed()); {
	case rival == nil:
		g.claims.unsent[c] = true
	case c.decided.Load():
		c.willOut.Store(c.wasHeld)
		c.oust()
	case c.mayDisplace(rival): // it is the newer, whatever the clocks said
		g.clock.observe(rival.stamp)
		c.stamp, g.claims.unsent[c] = g.clock.stamp(), true
	default:
		return g.refuse(c, rival)
	}
	return true
}

// refuse first makes sure of the rival: its client may have just left, or its node have died.
func (g *Group) refuse(c *Claim, rival *holder) (done bool) {
	at := g.state.nodes[rival.node].position
	if c.rival != rival.connection {
		c.rival, c.proof = rival.connection, position{at.born, at.batch + proofBatches}
	}
	if rival.node != g.self.ID && c.proof.after(at) {
		return false
	}
	err := errInUse
	if c.displaces {
		err = errOtherUser
	}
	if !c.decide(err) {
		return false
	}
	g.forget(c)
	return true
}

func (c *Claim) decide(verdict error) bool {
	first := c.decided.CompareAndSwap(false, true)
	if first {
		c.verdict <- verdict
	}
	return first
}

func (c *Claim) oust() {
	c.ousted.Store(true)
	c.decide(nil)
	c.onOusted(c)
}
