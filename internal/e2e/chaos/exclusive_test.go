package chaos

import (
	"fmt"
	"slices"
	"sync"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
	"github.com/rotamq/rota/internal/e2e/workload"
)

// A tenant is a consumer of the exclusive subscription.
type tenant struct {
	*workload.Consumer
	load *load
	// The grants that were known when it asked, and its own or -1.
	earlier, grant int
}

func (c *tenant) Resume(v rig.Version) []byte {
	c.earlier, c.grant = c.load.exclusive.handovers(), -1
	return c.Consumer.Resume(v)
}

func (c *tenant) Answer(p rig.Packet) ([]rig.Packet, error) {
	switch {
	case p.Type == packets.SUBACK && p.Reasons[0] == c.Ledger.QoS:
		c.grant = c.load.exclusive.add(grant{c.earlier, c.load.sent()})
	case p.Type == packets.PUBLISH && c.grant >= 0:
		if m, err := workload.FromPacket(p); err == nil && !c.load.exclusive.allows(c.grant, m) {
			return nil, fmt.Errorf("%v came after another consumer had been given the exclusive subscription", m)
		}
	}
	return c.Consumer.Answer(p)
}

// A tenancy is the record of who has had an exclusive subscription. A former
// holder may still read what was on its way, but nothing that was published
// after a later one had its SUBACK.
type tenancy struct {
	mu     sync.Mutex
	grants []grant
}

type grant struct {
	earlier int             // how many grants were known before it was asked for
	sent    workload.Counts // when it came
}

func (t *tenancy) handovers() int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return len(t.grants)
}

func (t *tenancy) add(g grant) (number int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.grants = append(t.grants, g)
	return len(t.grants) - 1
}

func (t *tenancy) allows(number int, m workload.Message) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return !slices.ContainsFunc(t.grants[number+1:], func(g grant) bool { return g.earlier > number && m.N >= g.sent[m.Publisher] })
}
