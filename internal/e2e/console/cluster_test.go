package console

import (
	"testing"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestClusterPage(t *testing.T) {
	alone := start(t, "")
	c := rig.StartCluster(t, 3)
	c.Nodes[1].Raw("worker").Subscribe("$share/g/jobs", 1)
	c.Nodes[1].Raw("<b>reader").Subscribe("news", 1)
	publish(c.Nodes[0].Broker, "news", 7)

	p := openConsole(t, c.Nodes[0].Broker, "cluster")
	p.seeExactly("[aria-label=nodes] strong", "n0", "n1", "n2")
	p.see(".tiles", "Leases 3 of 3")
	p.see("[aria-label=partitions] tr", "5 Healthy n2 n0, n1, n2")
	p.see("[aria-label=links] tr", "n0 → n1 Connected")
	p.seeExactly("[aria-label=links] td:nth-child(4)", "7", "0", "0", "0", "0", "0")
	p.click("nav", "", "Clients")
	p.see("tr", "<b>reader Connectedon n1")
	p.click("nav", "", "Subscriptions")
	p.seeExactly("tbody .badge", "on n1", "all nodes")

	c.Nodes[2].Kill()
	p.see(".toolbar", "Incomplete: no answer from n2")
	p.click("nav", "", "Cluster")
	p.see(".tiles", "Nodes up 2 of 3")
	p.see("[aria-label=partitions] tr", "0 Degraded n0 n0, n1, n2silent")

	p.visit("http://" + alone.Admin + "/#/cluster")
	p.see("main", "This broker runs alone")
}
