package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/e2e/rig"
)

// A fleet is a cluster whose nodes come and go, with an offline session that has a backlog in every partition.
type fleet struct {
	*rig.Cluster
	t *testing.T
}

const fleetPublishers, fleetMessages = 24, 20

func startFleet(t *testing.T, size int, flags ...string) fleet {
	t.Parallel()
	f := fleet{rig.StartCluster(t, size, append([]string{"--shutdown-timeout", "1s"}, flags...)...), t}
	parkSession(f.Nodes[0].Broker, sessionFor("keeper", 3600), 1, "kept/#")
	for p := range fleetPublishers {
		c := f.Nodes[p%size].Raw(fmt.Sprint("publisher", p))
		seriesOn(fmt.Sprint("kept/", p), 1000).publish(t, c, 0, fleetMessages)
		c.Disconnect()
	}
	f.Nodes[0].Raw("retainer").Publish(retainedMessage("retained", 1, "value"))
	return f
}

func (f fleet) at(n *rig.Node) operator { return operator{n.Broker, f.t} }

// takeBacklog wants all that startFleet published, in each publisher's order.
func (f fleet) takeBacklog(n *rig.Node) {
	f.t.Helper()
	c, next := connectPresent(f.t, n.Broker, sessionFor("keeper", 3600), true), map[string]int{}
	for range fleetPublishers * fleetMessages {
		p := c.Next()
		if want := seriesOn(p.Topic, 1000).message(next[p.Topic]); !slices.Equal(p.Payload, want.Payload) {
			f.t.Fatalf("want message %d on %s, got %#.8x", next[p.Topic], p.Topic, p.Payload)
		}
		next[p.Topic]++
		c.Ack(p)
	}
	n.Raw("latecomer").Publish(rig.Message("kept/last", 1, "last"))
	c.ExpectMessage("last")
	c.Subscribe("retained", 0)
	c.ExpectMessage("value")
}

// awaitShares waits until all replicas are up to date, and each node is as "name:replicas:leads", with a star for a voter.
func (f fleet) awaitShares(n *rig.Node, want string) {
	f.t.Helper()
	var cluster api.Cluster
	var got []string
	defer func() {
		if f.t.Failed() {
			f.t.Logf("the shares are %v, and the partitions %+v", got, cluster.Partitions)
		}
	}()
	rig.Eventually(f.t, "the shares "+want, func() bool {
		cluster, got = f.at(n).survey(), nil
		for _, node := range cluster.Nodes {
			keeps, leads := cluster.ShareOf(node)
			got = append(got, fmt.Sprintf("%s:%d:%d%s", node.Name, keeps, leads, map[bool]string{true: "*"}[node.Votes]))
		}
		lags := func(p api.Partition) bool {
			return p.State != api.Healthy || slices.ContainsFunc(p.Replicas, func(r api.Replica) bool { return r.Behind > 0 })
		}
		return strings.Join(got, " ") == want && !slices.ContainsFunc(cluster.Partitions, lags)
	})
}

func (f fleet) awaitStatus(at *rig.Node, name string, want api.NodeStatus) {
	f.t.Helper()
	rig.Eventually(f.t, fmt.Sprint(name, " to be ", want), func() bool {
		cluster := f.at(at).survey()
		return cluster.Node(name).Status == want && cluster.InState(api.Leaderless) == nil
	})
}

func (f fleet) wipe(n *rig.Node) {
	f.t.Helper()
	amqpMust(f.t, os.RemoveAll(n.Dir))
}

func (f fleet) wantIn(text string, parts ...string) {
	f.t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			f.t.Fatalf("want %q in: %s", part, text)
		}
	}
}

func metaLog(n *rig.Node) string { return filepath.Join(n.Dir, "cluster", "meta", "log") }

// damageMetadata flips a bit in the middle of a stopped node's log.
func (f fleet) damageMetadata(n *rig.Node) {
	f.t.Helper()
	log, err := os.ReadFile(metaLog(n))
	amqpMust(f.t, err)
	log[len(log)/2] ^= 1
	amqpMust(f.t, os.WriteFile(metaLog(n), log, 0o600))
}

func TestRosterBacklogOutlivesTheFounders(t *testing.T) {
	f := startFleet(t, 3)
	founders := slices.Clone(f.Nodes)
	f.awaitShares(founders[0], "n0:6:2* n1:6:2* n2:6:2*")
	f.at(founders[0]).rota("cluster remove n1", 1, "n1 is running and not drained")
	f.at(founders[0]).rota("cluster drain n9", 1, `no node "n9"`)

	late := []*rig.Node{f.Add(), f.Add(), f.Add()}
	f.Await(f.Nodes...)
	o := f.at(late[0])
	for _, n := range founders {
		f.at(n).rota("cluster drain "+n.Name, 0, n.Name+" is drained, and can be stopped")
	}
	f.at(founders[0]).rota("cluster remove n0", 1, "cannot remove itself")
	founders[0].Kill()
	founders[1].Stop()
	for _, n := range founders {
		o.rota("cluster remove "+n.Name, 0, "Removed "+n.Name)
	}
	if status := founders[2].Wait(); status != 1 {
		t.Errorf("a node that was removed while it ran exited with %d", status)
	}
	founders[1].Join(late...)
	for _, n := range founders[1:] {
		f.wantIn(n.Refused(), "no longer a member of its cluster: it was removed")
	}
	f.awaitShares(late[0], "n3:6:2* n4:6:2* n5:6:2*")
	o.rota("cluster status", 0, "PARTITION STATE LEADER REPLICAS (3)", "healthy n3 n3, n4, n5")
	f.takeBacklog(late[2])
}

func TestRosterSingleFounderGrowsToThreeReplicas(t *testing.T) {
	f := startFleet(t, 1, "--partitions", "3")
	first := f.Nodes[0]
	f.at(first).expect("POST /api/v1/cluster/nodes/n0/drain", http.StatusBadRequest, api.NotAllowed, "no other node is up")
	f.Add()
	f.Add("--partitions", "8").WaitLog("ignored --partitions", "given=8", "cluster=3")
	f.awaitShares(first, "n0:3:1* n1:3:1* n2:3:1*")

	f.at(first).change("POST /api/v1/cluster/nodes/n1/drain", "fall from 3 to 2")
	f.at(first).change("DELETE /api/v1/cluster/nodes/n1/drain")
	f.awaitShares(first, "n0:3:1* n1:3:1* n2:3:1*")
	for _, p := range f.at(first).survey().Partitions {
		if p.Leader == first.Name {
			first.WaitMetric(3, "rota_cluster_partition_replicas", fmt.Sprintf(`partition="%d"`, p.Number))
		}
	}

	f.AwaitSettled()
	first.Kill()
	f.Await(f.Nodes[1:]...)
	f.takeBacklog(f.Nodes[2])
}

func TestRosterReplacesANodeThatStaysDown(t *testing.T) {
	f := startFleet(t, 3, "--replace-after", "1s", "--partitions", "3")
	kept, lost := f.Nodes[0], f.Nodes[2]
	lost.Kill()
	kept.WaitMetric(0, "rota_cluster_peer_up", `peer="n2"`)
	rig.Eventually(t, "n2 to be lost", func() bool {
		c := f.at(kept).survey()
		return c.Node("n2").Standing == api.Lost && len(c.InState(api.Degraded)) == 3
	})
	f.at(kept).rota("cluster status", 1, "n0, n1, n2 (silent)")
	f.at(kept).rota("cluster drain n2", 1, "n2 is down")
	f.at(kept).rota("cluster drain n1", 1, "would have no majority, as n2 is down")

	successor := f.Add()
	f.awaitShares(kept, "n0:3:1* n1:3:1* n2:0:0 n3:3:1*")
	f.at(kept).change("DELETE /api/v1/cluster/nodes/n2")
	f.awaitShares(kept, "n0:3:1* n1:3:1* n3:3:1*")
	f.wantIn(lost.Refused(), "it was removed")
	f.takeBacklog(successor)
}

func TestRosterRemovalRestoresTheReplicas(t *testing.T) {
	f := startFleet(t, 4, "--store-limit", "256MiB") // which the others must divide anew
	f.Nodes[3].Stop()
	f.awaitStatus(f.Nodes[0], "n3", api.Left)
	f.at(f.Nodes[0]).rota("cluster remove n3", 0, "Removed n3")
	f.awaitShares(f.Nodes[0], "n0:6:2* n1:6:2* n2:6:2*")
	f.Nodes[0].WaitLog("new part of the store limit", "replicas=6")
	f.takeBacklog(f.Nodes[1])
}

// In the end no node has the directory or the identity that it had when the backlog was published.
func TestRosterNodesThatLoseStateComeBackAsNewOnes(t *testing.T) {
	f := startFleet(t, 3, "--partitions", "3")
	for i, lose := range []func(*rig.Node){
		f.wipe,
		f.damageMetadata,
		func(n *rig.Node) { amqpMust(t, os.RemoveAll(filepath.Dir(metaLog(n)))) },
	} {
		n, other := f.Nodes[i], f.Nodes[(i+1)%3]
		old := f.at(other).survey().Nodes[i].ID
		n.Stop()
		lose(n)
		n.Restart()
		if aside, _ := filepath.Glob(filepath.Join(n.Dir, "cluster.aside-*", "partition-0")); len(aside) != min(i, 1) {
			t.Errorf("%s has set aside %v", n.Name, aside)
		}
		f.AwaitSettled()
		f.awaitShares(other, "n0:3:1* n1:3:1* n2:3:1*")
		if f.at(other).survey().Nodes[i].ID == old {
			t.Fatalf("%s has its old identity", n.Name)
		}
	}
	f.takeBacklog(f.Nodes[0])
}

func TestRosterNodeThatHasForgottenEntriesRenewsItself(t *testing.T) {
	f := startFleet(t, 3, "--partitions", "3")
	nodes := f.at(f.Nodes[0]).survey().Nodes
	i := slices.IndexFunc(nodes, func(n api.Node) bool { return n.Report.Role == api.Voter })
	n, other := f.Nodes[i], f.Nodes[(i+1)%3]
	earlier, err := os.ReadFile(metaLog(n))
	amqpMust(t, err)
	n.Raw("writer").Publish(retainedMessage("more", 1, "x"))
	n.Kill()
	amqpMust(t, os.WriteFile(metaLog(n), earlier, 0o600))
	n.Restart()
	n.WaitLog("rejoins under a new identity", "lacks entries")
	rig.Eventually(t, "a new identity", func() bool { return f.at(other).survey().Nodes[i].ID != nodes[i].ID })
	f.awaitShares(other, "n0:3:1* n1:3:1* n2:3:1*")
}

func TestRosterRecoversFromALostMajority(t *testing.T) {
	f := startFleet(t, 3, "--partitions", "3")
	f.awaitShares(f.Nodes[0], "n0:3:1* n1:3:1* n2:3:1*")
	survivor, wiped := f.Nodes[0], f.Nodes[1:]
	// With one node down, a write shows that the survivor has all metadata before it.
	wiped[1].Stop()
	f.awaitStatus(survivor, "n2", api.Left)
	survivor.Raw("barrier").Publish(retainedMessage("barrier", 1, "x"))
	wiped[0].Kill()

	// Neither founds a second cluster, though each would have its founders.
	for i, n := range wiped {
		f.wipe(n)
		n.Flags = append(n.Flags, "--expect", fmt.Sprint(i+1))
		n.Restart()
	}
	for _, n := range wiped {
		n.WaitLog("another node reports a cluster")
		if status, _ := n.Get("/readyz"); status == http.StatusOK || n.LogLines("founded the cluster") != nil {
			t.Fatalf("%s has founded a cluster", n.Name)
		}
	}
	survivor.WaitMetric(0, "rota_cluster_lease")
	f.at(survivor).rota("cluster remove n1", 1, "rota cluster recover")
	f.wantIn(rig.Rota(t, "cluster", "recover", "--data", survivor.Dir).Stderr, "stop its node first")

	// Nor once the last node of that cluster has gone: by this line it has weighed founding one.
	survivor.Stop()
	wiped[0].WaitLog("a node expects another number of founders")
	dry := rig.Rota(t, "cluster", "recover", "--data", survivor.Dir)
	f.wantIn(dry.Stdout+dry.Stderr, "n0 becomes the only node", "n1, n2", "What may be lost", "nothing is changed")
	f.wantIn(rig.Rota(t, "cluster", "recover", "--data", survivor.Dir, "--yes").Stdout, "Recovered")
	for _, n := range wiped {
		if n.Stop(); n.LogLines("founded the cluster") != nil {
			t.Fatalf("%s has founded a cluster", n.Name)
		}
	}
	for _, n := range f.Nodes {
		n.Restart()
	}
	f.awaitShares(survivor, "n0:3:1* n1:3:1* n2:3:1*")
	f.takeBacklog(wiped[0])
}

func TestRosterRecoveryGathersPartitionsFromSeveralSurvivors(t *testing.T) {
	f := startFleet(t, 2, "--replicas", "1")
	f.awaitShares(f.Nodes[0], "n0:3:3* n1:3:3*")
	a, b := f.Nodes[0], f.Nodes[1]
	a.Stop()
	b.Stop()
	f.wantIn(rig.Rota(t, "cluster", "recover", "--data", a.Dir).Stdout, "ALL MESSAGES of partitions [1 3 5]")
	result := rig.Rota(t, "cluster", "recover", "--data", a.Dir, "--from", b.Dir, "--yes")
	if strings.Contains(result.Stderr, "has later metadata") {
		a, b = b, a
		result = rig.Rota(t, "cluster", "recover", "--data", a.Dir, "--from", b.Dir, "--yes")
	}
	f.wantIn(result.Stdout+result.Stderr, "Recovered")
	a.Restart()
	f.awaitShares(a, a.Name+":6:6*")
	b.Restart()
	a.WaitLog("refused a node of another cluster")
	f.takeBacklog(a)
}

func TestRosterLoneNodeKeepsItsDamagedMetadataForRecovery(t *testing.T) {
	f := startFleet(t, 1, "--partitions", "2")
	n := f.Nodes[0]
	n.Stop()
	f.damageMetadata(n)
	amqpMust(t, os.RemoveAll(filepath.Join(n.Dir, "cluster", "partition-1")))
	f.wantIn(n.Refused(), "the Raft log is damaged", "rota cluster recover")
	result := rig.Rota(t, "cluster", "recover", "--data", n.Dir, "--yes")
	f.wantIn(result.Stdout+result.Stderr, "ALL MESSAGES of partitions [1]", "The end of the metadata", "Recovered")
	n.Restart()
	f.awaitShares(n, "n0:2:2*")
}
