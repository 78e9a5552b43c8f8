package catalog

import (
	"maps"
	"testing"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/meta"
)

// A cluster is a scripted metadata group, whose log every node applies at once.
type cluster struct {
	*testing.T
	nodes  []*member
	leases meta.Leases
	epochs uint64
	now    time.Time
}

// A member stands in for a node's group and engine.
type member struct {
	*Catalog
	id, lease uint64
	section   meta.Section
	stalled   bool // its engine follows nothing
	charged   int
	moved     []string
}

type groupOf struct{ *member }

func (g groupOf) AddSection(_ meta.SectionID, s meta.Section) { g.section = s }
func (g groupOf) Self() uint64                                { return g.id }
func (g groupOf) Epoch() uint64                               { return g.lease }
func (groupOf) Wake()                                         {}
func (groupOf) WakeLoops()                                    {}
func (g groupOf) ChargeState(bytes int)                       { g.charged += bytes }

func newCluster(t *testing.T) *cluster {
	c := &cluster{T: t, leases: meta.Leases{}, now: time.UnixMilli(1_000_000)}
	for id := range uint64(3) {
		m := &member{id: id + 1}
		m.Catalog = New(groupOf{m})
		m.now = func() time.Time { return c.now }
		m.Attach(groupOf{m})
		m.OnSessions(func(clientIDs []string) { m.moved = append(m.moved, clientIDs...) })
		c.nodes = append(c.nodes, m)
	}
	for _, m := range c.nodes {
		c.setLease(m, true)
	}
	c.settle()
	return c
}

func (c *cluster) setLease(m *member, leased bool) {
	c.leases = maps.Clone(c.leases)
	lease := meta.Lease{Epoch: c.leases[m.id].Epoch, Leased: leased}
	var own uint64
	if leased {
		c.epochs++
		lease.Epoch, own = c.epochs, c.epochs
	}
	m.mu.Lock()
	m.lease = own
	m.mu.Unlock()
	c.leases[m.id] = lease
	for _, other := range c.nodes {
		other.section.LeasesChanged(meta.Origin{Time: c.now}, c.leases)
	}
	m.section.Due()
}

// commit puts one batch of a node in the log.
func (c *cluster) commit(m *member) { c.apply(m, m.section.Take(1<<20)) }

func (c *cluster) apply(m *member, commands []byte) {
	for _, other := range c.nodes {
		if len(commands) == 0 {
			break
		}
		if err := other.section.Apply(meta.Origin{Node: m.id, Epoch: c.leases[m.id].Epoch, Time: c.now}, commands); err != nil {
			c.Fatal(err)
		}
	}
	m.section.Taken()
}

func (c *cluster) settle() {
	for busy := true; busy; {
		busy = false
		for _, m := range c.nodes {
			m.mu.Lock()
			applying, progress := m.objectsBusy, m.progress
			m.mu.Unlock()
			if applying {
				<-progress
				busy = true
			}
			if !m.stalled {
				if _, done := m.Changes(2); done != nil {
					done()
					busy = true
				}
			}
			if m.section.Due() {
				c.commit(m)
				busy = true
			}
			m.mu.Lock()
			busy = busy || m.objectsBusy || !m.stalled && m.hasChanges.Load()
			m.mu.Unlock()
		}
	}
}

func (c *cluster) expect(ok bool, format string, args ...any) {
	if !ok {
		c.Helper()
		c.Fatalf(format, args...)
	}
}

func shared(name string, traits engine.Traits) engine.Entry {
	return engine.Entry{Name: name, Identity: name, Definition: []byte(name), Traits: traits}
}

func (m *member) create(entry engine.Entry) uint64 {
	queue, _ := m.Create(entry)
	return queue
}
