package e2e

import (
	"math"
	"testing"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// The oldest node stops under load, and neither the publisher nor the member is its client.
func TestAcrossAKeyedGroupLosesNothingWhenItsHomeStops(t *testing.T) {
	t.Parallel()
	c := rig.StartCluster(t, 1, "--shutdown-timeout", "30s")
	c.Add()
	c.Add()
	c.Await(c.Nodes...)
	x := newTenant(t, c)
	crew, publisher := x.crew(), x.raw(1, "publisher")
	crew.addMQTT(2, "member", x.group("t"), 1, byTopic)
	p := startPump(publisher, numberedOn(x.own("t"), 1, 0), math.MaxInt32, 50)
	goOn := func() int {
		goal := p.confirmed.Load() + 200
		rig.Eventually(t, "the publisher to go on", func() bool { return p.confirmed.Load() >= goal })
		return int(goal)
	}
	goOn()
	c.Nodes[0].Stop()
	count := goOn()
	wantCount(t, "the member", crew.await(count)["member"][:count], count)
	publisher.Drop()
}
