package e2e

import (
	"testing"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// expectCrossing has a new client of each node publish to a new client of the other.
func expectCrossing(a, b *rig.Node) {
	for _, way := range [][2]*rig.Node{{a, b}, {b, a}} {
		subscriber, publisher := way[0].Raw("crossing-subscriber"), way[1].Raw("crossing-publisher")
		subscriber.Subscribe("crossing", 1)
		publisher.Publish(rig.Message("crossing", 1, "across"))
		subscriber.Ack(subscriber.ExpectMessage("across"))
		subscriber.Disconnect()
		publisher.Disconnect()
	}
}

func TestClusterFormsFromPartialLists(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3, rig.Options{})
	c.Nodes[0].Join()
	c.Nodes[1].Join(c.Nodes[0])
	c.Nodes[2].Join(c.Nodes[1])
	c.Start()
	expectCrossing(c.Nodes[0], c.Nodes[2])
}
