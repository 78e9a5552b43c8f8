package rig

import (
	"net/http"
	"slices"

	"github.com/rotamq/rota/internal/admin/api"
)

// AwaitSettled waits until these nodes, or with none all of Nodes, are ready,
// each sees that every partition is healthy, and the voters are all among them.
func (c *Cluster) AwaitSettled(nodes ...*Node) {
	c.t.Helper()
	if nodes == nil {
		nodes = c.Nodes
	}
	var view api.Cluster
	settled := false
	defer func() {
		if !settled {
			c.t.Logf("the partitions are %+v", view.Partitions)
		}
	}()
	for _, n := range nodes {
		Eventually(c.t, "the cluster to settle, as "+n.Name+" sees it", func() bool {
			if status, _ := n.Get("/readyz"); status != http.StatusOK {
				return false
			}
			view = api.Cluster{}
			n.MustAPI(http.MethodGet, "/api/v1/cluster", "", &view)
			return isSettled(&view, nodes)
		})
	}
	settled = true
}

func isSettled(view *api.Cluster, nodes []*Node) bool {
	present, voters := 0, 0
	for _, node := range view.Nodes {
		given := slices.ContainsFunc(nodes, func(n *Node) bool { return n.Name == node.Name })
		if given && node.Report != nil && node.Report.Lease && node.Standing == api.Active {
			present++
		} else if given || node.Votes {
			return false
		}
		if node.Votes {
			voters++
		}
	}
	enough := voters == 5 || present < 5 && voters == 3 || present < 3
	return present == len(nodes) && enough && view.Partitions != nil && len(view.InState(api.Healthy)) == len(view.Partitions)
}
