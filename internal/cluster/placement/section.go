package placement

import (
	"encoding/json"
	"maps"
	"slices"

	"github.com/rotamq/rota/internal/cluster/meta"
	"github.com/rotamq/rota/internal/cluster/partition"
	"github.com/rotamq/rota/internal/config"
)

// state is what the group agrees on. Its JSON is the snapshot.
type state struct {
	Roster   *Roster                    `json:"roster"`
	Founders map[uint8][]uint64         `json:"founders"`
	Wishes   map[uint64]config.Replicas `json:"wishes"` // each node's setting
}

func newState() state { return state{new(Roster), map[uint8][]uint64{}, map[uint64]config.Replicas{}} }

// commands are one node's in one batch, as JSON.
type commands struct {
	Roster   *Roster            `json:"roster,omitempty"`
	Founders map[uint8][]uint64 `json:"founders,omitempty"`
	Wish     config.Replicas    `json:"wish,omitempty"`
	// Refound lists partitions of which no replica is left.
	Refound []int `json:"refound,omitempty"`
}

func (c *commands) empty() bool { return c.Roster == nil && c.Founders == nil && c.Wish == 0 }

func (s *state) apply(from uint64, c commands) {
	if c.Wish != 0 {
		s.Wishes[from] = c.Wish
	}
	if c.Roster != nil && c.Roster.Version == s.Roster.Version+1 {
		s.Roster = c.Roster
		maps.DeleteFunc(s.Wishes, func(id uint64, _ config.Replicas) bool { return s.Roster.Standing(id).Retired() })
	}
	for _, index := range c.Refound {
		delete(s.Founders, uint8(index))
	}
	for index, founders := range c.Founders {
		if s.Founders[index] == nil {
			s.Founders[index] = founders
		}
	}
}

func (s *state) plan() *partition.Plan {
	if s.Roster.Version == 0 {
		return nil
	}
	plan := new(partition.Plan)
	for _, n := range s.Roster.Nodes {
		plan.Nodes = append(plan.Nodes, partition.Node{ID: n.ID, Number: n.Number})
	}
	for number := uint32(1); number <= s.Roster.Numbered; number++ {
		if !slices.ContainsFunc(plan.Nodes, func(n partition.Node) bool { return n.Number == number }) {
			plan.Retired = append(plan.Retired, number)
		}
	}
	for i, share := range s.Roster.Shares {
		plan.Partitions = append(plan.Partitions, partition.Placement{Nodes: share.Nodes, Leader: share.Leader, Founders: s.Founders[uint8(i)]})
	}
	return plan
}

// A section is a Placement's face to the group.
type section struct{ *Placement }

func (s section) Due() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.unsent.empty()
}

func (s section) Take(int) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.unsent.empty() {
		return nil
	}
	encoded, _ := json.Marshal(s.unsent) // none of its fields can fail
	s.unsent, s.underWay = commands{}, s.unsent.Roster != nil
	return encoded
}

func (s section) Taken() {
	s.mu.Lock()
	s.underWay = false
	s.checkSettings()
	wasCurrent := s.current
	s.mu.Unlock()
	if !wasCurrent {
		s.change(func() { s.current = true })
	}
}

func (s section) Apply(from meta.Origin, encoded []byte) error {
	var c commands
	if err := json.Unmarshal(encoded, &c); err != nil {
		return err
	}
	s.change(func() { s.state.apply(from.Node, c) })
	return nil
}

func (section) LeasesChanged(meta.Origin, meta.Leases) {}

func (s section) Snapshot() func() []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	encoded, _ := json.Marshal(s.state) // likewise
	return func() []byte { return encoded }
}

func (s section) Restore(snapshot []byte, _ meta.Leases) error {
	restored := newState()
	if len(snapshot) > 0 {
		if err := json.Unmarshal(snapshot, &restored); err != nil {
			return err
		}
	}
	s.change(func() { s.state = restored })
	return nil
}

// change alters the state, and tells those who wait for it.
func (s section) change(alter func()) {
	s.mu.Lock()
	alter()
	if s.current { // an old plan would have replicas given up
		s.plan = s.state.plan()
	}
	plan := s.plan
	close(s.changed)
	s.changed = make(chan struct{})
	s.mu.Unlock()
	if plan != nil && s.options.OnPlan != nil {
		s.options.OnPlan(plan)
	}
}

func (s section) Standing(node uint64) meta.Standing { return s.Roster().Standing(node) }
