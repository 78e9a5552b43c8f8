package gossip

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"net/netip"
	"time"
)

const (
	helloTimeout = 2 * time.Second
	// A rival is often this node's last run, at an address that answers nothing.
	rivalTimeout = time.Second
	// silentFor is how long a rival that did not answer is not asked again.
	silentFor = 5 * time.Second
)

// A hello is exchanged on the control port before memberlist hears of the other
// node. memberlist would merge first, and tell neither side what is wrong.
type hello struct {
	Nonce   uint64   `json:"nonce"`   // an answer repeats it
	Process uint64   `json:"process"` // lets a node know itself under any address
	Self    Member   `json:"self"`
	Joined  bool     `json:"joined"` // its memberlist runs
	Peers   []Member `json:"peers,omitzero"`
}

var errStale = errors.New("the answer is to another hello")

func (g *Gossip) hello(nonce uint64) hello {
	return hello{Nonce: nonce, Process: g.process, Self: g.Self(), Joined: g.list.Load() != nil}
}

// greet asks whoever is at address about itself and its peers.
func (g *Gossip) greet(ctx context.Context, address netip.AddrPort, timeout time.Duration) (hello, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := g.transport.dial(ctx, address.String())
	if err != nil {
		return hello{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	var answer hello
	ours := g.hello(rand.Uint64())
	if err := g.sealer.write(conn, ours); err != nil {
		return answer, err
	}
	if err := g.sealer.read(conn, &answer); err != nil {
		return answer, err
	}
	if answer.Nonce != ours.Nonce {
		return answer, errStale
	}
	return answer, ours.Self.Speaks.check(answer.Self.Speaks)
}

// answer serves a connection that is not memberlist's.
func (g *Gossip) answer(conn net.Conn) {
	var theirs hello
	if err := g.sealer.read(conn, &theirs); err != nil {
		g.log.refused(conn.RemoteAddr().String(), err)
		if errors.Is(err, errCluster) || errors.Is(err, errSecret) {
			// The caller cannot open this either, and so learns the same.
			_ = g.sealer.write(conn, hello{})
		}
		return
	}
	ours := g.hello(theirs.Nonce)
	ours.Peers = g.Peers()
	if theirs.Process != g.process {
		g.log.refused(conn.RemoteAddr().String(), errors.Join(ours.Self.Speaks.check(theirs.Self.Speaks), ours.Self.clash(theirs.Self)))
	}
	_ = g.sealer.write(conn, ours) // the caller tries again
}

// An expulsion ends this node, because another has its name or its ID.
type expulsion struct{ error }

func (e expulsion) Unwrap() error { return e.error }

// vet fails if another running node has this one's name or ID. Only an answer
// from that node tells it from an earlier run, which peers may still list.
func (g *Gossip) vet(ctx context.Context, members []Member) error {
	self := g.Self()
	for _, m := range members {
		if m.run() == self.run() || self.clash(m) == nil || !g.worthAsking(m) {
			continue
		}
		rival, err := g.greet(ctx, m.Control, rivalTimeout)
		clash := self.clash(rival.Self)
		switch {
		case err != nil || clash == nil || rival.Process == g.process:
			g.noteSilent(m)
		case g.yieldsTo(rival):
			return expulsion{clash}
		default:
			return clash
		}
	}
	return nil
}

// yieldsTo picks the newcomer of two rivals: the one that has not joined, or
// else the one without peers, or else the younger.
func (g *Gossip) yieldsTo(rival hello) bool {
	if joined := g.list.Load() != nil; joined != rival.Joined || !joined {
		return !joined
	}
	if alone := len(g.Peers()) == 0; alone != (len(rival.Peers) == 0) {
		return alone
	}
	return g.Self().Born > rival.Self.Born
}

func (g *Gossip) worthAsking(m Member) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for run, since := range g.silent {
		if time.Since(since) > silentFor {
			delete(g.silent, run)
		}
	}
	return g.silent[m.run()].IsZero()
}

func (g *Gossip) noteSilent(m Member) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.silent[m.run()] = time.Now()
}
