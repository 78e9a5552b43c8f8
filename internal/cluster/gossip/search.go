package gossip

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"
	"time"
)

const (
	// The pauses between searches while a node is starting, while one is missing,
	// and otherwise, as a name may gain addresses at any time.
	startPause  = 100 * time.Millisecond
	searchPause = time.Second
	idlePause   = 10 * time.Second

	// startPatience is how long a starting node waits for another that is starting, and may lead to more.
	startPatience = 3 * time.Second

	cannotJoinLine = "cannot join a node"
)

// A target is where a node may be.
type target struct {
	address netip.AddrPort
	seed    bool
}

// A contact is the outcome of one hello.
type contact struct {
	target
	hello hello
	err   error
}

// canvass greets every seed, absentee and overheard node that is not known
// to be a member. The channel is closed after the last answer, or when ctx ends.
func (g *Gossip) canvass(ctx context.Context) <-chan contact {
	contacts := make(chan contact)
	var greetings sync.WaitGroup
	var tried sync.Map
	report := func(c contact) {
		select {
		case contacts <- c:
		case <-ctx.Done():
		}
	}
	try := func(address netip.AddrPort, seed bool) {
		if _, again := tried.LoadOrStore(target{address, seed}, nil); again || g.isMember(address) {
			return
		}
		greetings.Go(func() {
			c := contact{target: target{address, seed}}
			if c.hello, c.err = g.greet(ctx, address, helloTimeout); c.err == nil {
				g.noteReport(c.hello)
			}
			report(c)
		})
	}
	for _, seed := range g.options.Seeds {
		greetings.Go(func() {
			found, err := g.options.lookup.resolve(ctx, seed)
			if err != nil && ctx.Err() == nil {
				g.log.once("cannot resolve an address of --join", seed, "address", seed, "error", err)
				report(contact{err: err})
			}
			for _, address := range found {
				try(address, true)
			}
		})
	}
	for _, a := range g.Absent() {
		try(a.Control, false)
	}
	for _, address := range g.takeOverheard() {
		try(address, false)
	}
	go func() {
		greetings.Wait()
		close(contacts)
	}()
	return contacts
}

// survey runs before this node is a member. It returns the Born of the youngest
// live node, or why this one must not start.
func (g *Gossip) survey(ctx context.Context) (youngest uint64, refusal error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	for c := range g.canvass(ctx) {
		if c.err == nil && c.hello.Joined {
			members := append(c.hello.Peers, c.hello.Self)
			for _, m := range members {
				if err := g.Self().Speaks.check(m.Speaks); err != nil {
					return 0, fmt.Errorf("the node at %s: %w", m.Control, err)
				}
				youngest = max(youngest, m.Born)
			}
			return youngest, g.vet(ctx, members)
		}
		// The address of an absentee may have passed to anybody.
		if c.seed && refusalIn(c.err) != nil {
			refusal = fmt.Errorf("the node at %s: %w", c.address, c.err)
		}
	}
	return 0, refusal
}

// keepSearching closes settled once it has joined a node, or has tried them all.
func (g *Gossip) keepSearching(settled chan<- struct{}) {
	settle := sync.OnceFunc(func() { close(settled) })
	for patience := time.Now().Add(startPatience); ; {
		next := g.search(settle)
		if next != startPause || time.Now().After(patience) {
			settle()
		}
		select {
		case <-time.After(next):
		case <-g.missed:
		case <-g.ctx.Done():
			return
		}
	}
}

// search joins the nodes that it can find, and returns the pause before the next search.
func (g *Gossip) search(joined func()) time.Duration {
	next := idlePause
	for c := range g.canvass(g.ctx) {
		next = min(next, searchPause)
		switch {
		case c.err == nil && c.hello.Joined:
			g.judge(c.address, g.join(c, joined))
		case c.err == nil:
			next = startPause
		case refusalIn(c.err) != nil:
			g.judge(c.address, c.err)
		case c.seed && len(g.Peers()) == 0 && g.ctx.Err() == nil:
			g.log.once("no answer from an address of --join", c.address.String(), "address", c.address, "error", c.err)
		}
	}
	// Two rivals may have come in at the same time, through different nodes.
	g.judge(g.Self().Control, g.vet(g.ctx, g.alive()))
	if len(g.Peers()) == 0 {
		return min(next, searchPause)
	}
	return next
}

func (g *Gossip) join(c contact, joined func()) error {
	g.noteAlias(c.address, c.hello.Self.run())
	if g.isAlive(c.hello.Self.run()) {
		return nil
	}
	if err := g.vet(g.ctx, append(c.hello.Peers, c.hello.Self)); err != nil {
		return err
	}
	if _, err := g.list.Load().Join([]string{c.address.String()}); err != nil {
		return err
	}
	joined()
	return nil
}

func (g *Gossip) judge(address netip.AddrPort, err error) {
	if _, fatal := errors.AsType[expulsion](err); !fatal {
		g.log.refusal(cannotJoinLine, address.String(), err)
		return
	}
	select {
	case g.failed <- refusedError(err):
	default:
	}
}

func refusedError(cause error) error { return fmt.Errorf("the cluster refuses this node: %w", cause) }

// isMember reports whether address is known to lead to a live member, which may be this one.
func (g *Gossip) isMember(address netip.AddrPort) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	for name, r := range g.runs {
		if r.Control == address || g.aliases[address] == name {
			return true
		}
	}
	return false
}

// noteAlias is for a seed that is not the address that its node advertises.
func (g *Gossip) noteAlias(address netip.AddrPort, name string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	maps.DeleteFunc(g.aliases, func(_ netip.AddrPort, name string) bool { return g.runs[name] == nil })
	g.aliases[address] = name
}

// overhear takes the address in a beacon, for the next search.
func (g *Gossip) overhear(address netip.AddrPort) {
	if address == g.Self().Control || g.isMember(address) {
		return
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.overheard) < maxKnown && !slices.Contains(g.overheard, address) {
		g.overheard = append(g.overheard, address)
		signal(g.missed)
	}
}

func (g *Gossip) takeOverheard() (addresses []netip.AddrPort) {
	g.mu.Lock()
	defer g.mu.Unlock()
	addresses = g.overheard
	// The survey leaves them for the first search.
	if g.list.Load() != nil {
		g.overheard = nil
	}
	return addresses
}
