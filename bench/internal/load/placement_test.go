package load

import "testing"

func TestTheStatedShareOfPublishersSendsAcross(t *testing.T) {
	for _, c := range []struct {
		spec     Spec
		crossing int
	}{
		{Spec{Nodes: 2, Across: 100, Publishers: 16, Subscribers: 16, Topics: 16}, 16},
		{Spec{Nodes: 3, Across: 25, Publishers: 16, Subscribers: 16, Topics: 16}, 4},
		{Spec{Nodes: 3, Across: 50, Publishers: 64, Subscribers: 24, Group: 8, Topics: 64}, 32},
		{Spec{Nodes: 4, Across: 0, Publishers: 5, Subscribers: 9, Topics: 3}, 0},
		{Spec{Nodes: 2, Across: 60, Publishers: 1, Subscribers: 100, Topics: 1}, 1},
	} {
		s, crossing := c.spec, map[int]bool{}
		for p := range s.Publishers {
			for i := range s.Subscribers {
				if i/s.members()%s.lanes() != p%s.lanes() {
					continue
				}
				crosses := s.nodeOf(p) != s.nodeOf(s.Publishers+i)
				if before, seen := crossing[p]; seen && before != crosses {
					t.Errorf("%+v: publisher %d crosses for some subscribers only", s, p)
				}
				crossing[p] = crosses
			}
		}
		count := 0
		for _, crosses := range crossing {
			if crosses {
				count++
			}
		}
		if count != c.crossing || s.Crossing() != c.crossing {
			t.Errorf("%+v: %d publishers cross and %d are said to, want %d", s, count, s.Crossing(), c.crossing)
		}
	}
}
