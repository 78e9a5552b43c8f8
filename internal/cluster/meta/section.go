package meta

import "time"

// A SectionID names a Section in the log. The values are stored, and never change.
type SectionID uint8

// The sections.
const (
	Catalog SectionID = iota + 1
	Placement
)

// A Section is further state that the group replicates, with commands that ride
// in each node's batches. Its methods run on the group's goroutine.
type Section interface {
	// Due reports that it has commands to send. Group.Wake makes the group ask.
	Due() bool
	// Take returns about limit bytes of them, for this node's next batch. Taken
	// follows once that has been applied here, perhaps as part of a snapshot.
	Take(limit int) []byte
	Taken()

	// Apply runs another node's commands, or this one's. It may keep none of the
	// bytes. Like LeasesChanged it must depend on the log alone.
	Apply(from Origin, commands []byte) error
	// LeasesChanged follows a lapse or a new epoch, in the batch of that origin.
	LeasesChanged(at Origin, leases Leases)

	// Snapshot and Restore are as in consensus.Machine. Restore takes the place of LeasesChanged.
	Snapshot() (encode func() []byte)
	Restore(snapshot []byte, leases Leases) error
}

// An Origin is the batch that is being applied.
type Origin struct {
	Node, Epoch uint64
	Time        time.Time // by that node's clock
}

// AddSection must come before Start. All nodes must add the same.
func (g *Group) AddSection(id SectionID, section Section) { g.state.sections[id] = section }

// Wake has the group ask its sections for commands.
func (g *Group) Wake() { g.wake() }

// Self is this node's ID.
func (g *Group) Self() uint64 { return g.self.ID }

func (g *Group) sectionsDue() bool {
	for _, section := range g.state.sections {
		if section.Due() {
			return true
		}
	}
	return false
}
