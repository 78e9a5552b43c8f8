package load

// nodeOf places connection n of open. Unless the load is spread, the first node
// has the publishers whose messages cross, and the lanes are dealt out to the
// others, each with its subscribers and its remaining publishers.
func (s Spec) nodeOf(n int) int {
	if s.Nodes <= 1 {
		return 0
	}
	if s.Spread {
		return n % s.Nodes
	}
	home := func(lane int) int { return 1 + lane%(s.Nodes-1) }
	switch i := n - s.Publishers; {
	case i < 0 && s.crossing(n+1) > s.crossing(n):
		return 0
	case i < 0:
		return home(n % s.lanes())
	case i < s.Subscribers:
		return home(i / s.members() % s.lanes())
	default:
		return home(i - s.Subscribers)
	}
}

// crossing is how many of the first publishers send across.
func (s Spec) crossing(publishers int) int { return (publishers*s.Across + 50) / 100 }

// Crossing is how many publishers have their subscribers on another node.
func (s Spec) Crossing() int { return s.crossing(s.Publishers) }
