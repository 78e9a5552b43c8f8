package e2e

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/admin/api"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestReplicasOfSomeNodesAndThenOfAll(t *testing.T) {
	f := startFleet(t, 4, "--partitions", "1")
	f.AwaitSettled()
	only := f.at(f.Nodes[0]).survey().Partitions[0]
	wantEqual(t, "the replicas by default", len(only.Replicas), 3)
	var leader, outsider *rig.Node
	for _, n := range f.Nodes {
		if n.Name == only.Leader {
			leader = n
		} else if !slices.ContainsFunc(only.Replicas, func(r api.Replica) bool { return r.Node == n.Name }) {
			outsider = n
		}
	}
	leader.Kill()
	f.Await(slices.DeleteFunc(slices.Clone(f.Nodes), func(n *rig.Node) bool { return n == leader })...)
	f.takeBacklog(outsider)
	folder := filepath.Join(outsider.Dir, "cluster", "partition-0")
	rig.Eventually(t, "the consumer's node to have no replica", func() bool { _, err := os.Stat(folder); return os.IsNotExist(err) })

	jobs := seriesOn("jobs", 100)
	parkSession(outsider.Broker, sessionFor("worker", 3600), 1, "jobs")
	jobs.publish(t, outsider.Raw("employer"), 0, 50)
	for _, n := range f.Nodes {
		n.Flags = append(n.Flags, "--replicas", "all")
	}
	leader.Restart()
	for _, n := range f.Nodes {
		if n != leader {
			f.AwaitSettled()
			n.Stop()
			n.Restart()
		}
	}
	late := f.Add("--replicas", "all")
	rig.Eventually(t, "a replica on every node", func() bool {
		p := f.at(late).survey().Partitions
		return len(p) == 1 && p[0].State == api.Healthy && len(p[0].Replicas) == len(f.Nodes)
	})
	jobs.take(t, connectPresent(t, late.Broker, sessionFor("worker", 3600), true), 0, 50)
}

// Each node lacks one of the three partitions, and the last has little room.
func TestReplicasFewerThanNodes(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 3, rig.Options{Flags: []string{"--partitions", "3", "--replicas", "2"}})
	c.Nodes[2].Flags = append(c.Nodes[2].Flags, "--store-limit", "8MiB")
	c.Start()
	fleet{c, t}.awaitShares(c.Nodes[0], "n0:2:1* n1:2:1* n2:2:1*")
	runTenants(t, c, map[string]func(*testing.T, *tenant){
		"backlog":  loneMemberDrainsEveryPartition,
		"keyed":    durableKeysStayWithOneMember,
		"any":      durableMessageForAnyMovesToAConsumer,
		"deletion": deletionGivesOneNoticeAndReachesEveryNode,
	})
	t.Run("full", func(t *testing.T) { fullFollowerRefusesAndLosesNothing(t, newTenant(t, c)) })
}

func fullFollowerRefusesAndLosesNothing(t *testing.T, x *tenant) {
	small := x.Nodes[2]
	partitions := operator{x.node(0), t}.survey().Partitions
	followed := slices.IndexFunc(partitions, func(p api.Partition) bool {
		return slices.ContainsFunc(p.Replicas, func(r api.Replica) bool { return r.Node == small.Name && r.Role == api.Voter })
	})
	id := "filler"
	for int(engine.Origin(id))%len(partitions) != followed {
		id += "+"
	}
	worker, jobs := sessionFor(x.own("worker"), 3600), seriesOn(x.own("jobs"), 32<<10)
	parkSession(x.node(1), worker, 1, x.own("jobs"))
	filler, stored := x.node(0).Raw(id), 0
	for reason := filler.Offer(jobs.message(0)); reason != codeQuota; reason = filler.Offer(jobs.message(stored)) {
		if stored++; reason != 0 || stored*jobs.size > 8<<20 {
			t.Fatalf("message %d got the reason %#x", stored, reason)
		}
	}
	small.WaitLog("store is full, and refuses")
	c := connectPresent(t, x.node(1), worker, true)
	jobs.take(t, c, 0, stored)
	rig.Eventually(t, "writes to resume", func() bool { return filler.Offer(rig.Message(x.own("jobs"), 1, "resumed")) == 0 })
	takeInOrder(c, "resumed")
}

// Metadata can be far behind the partitions: here it knows neither their founding nor their epochs.
func TestRecoveryFromMetadataThatIsFarBehind(t *testing.T) {
	f := startFleet(t, 1, "--partitions", "1")
	n := f.Nodes[0]
	n.Stop()
	log, err := os.ReadFile(metaLog(n))
	amqpMust(t, err)
	const fileHeader, recordHeader = 16, 24
	founding, cut := bytes.Index(log, []byte(`{"founders":{"0"`)), fileHeader
	for end := cut; end < founding; end += recordHeader + int(binary.LittleEndian.Uint64(log[end:])) {
		cut = end
	}
	for round, early := range []bool{false, false, true} {
		if early {
			amqpMust(t, os.WriteFile(metaLog(n), log[:cut], 0o600))
		}
		result := rig.Rota(t, "cluster", "recover", "--data", n.Dir, "--yes")
		f.wantIn(result.Stdout+result.Stderr, "Recovered")
		n.Restart()
		f.Await(n)
		topic := fmt.Sprint("round", round)
		c := n.Connect(sessionFor(topic, 3600))
		c.Subscribe(topic, 1)
		n.Raw("publisher").Publish(rig.Message(topic, 1, "stored"))
		takeInOrder(c, "stored")
		c.Disconnect()
		n.Stop()
	}
}

func TestRecoveryFromARepairedReplica(t *testing.T) {
	f := startFleet(t, 1, "--partitions", "1")
	n, doomed := f.Nodes[0], "a message that will be damaged"
	n.Raw("unlucky").Publish(rig.Message("kept/doomed", 1, doomed))
	n.Stop()
	folder := filepath.Join(n.Dir, "cluster", "partition-0")
	segments, _ := filepath.Glob(filepath.Join(folder, "*.log"))
	for _, segment := range segments {
		data, err := os.ReadFile(segment)
		amqpMust(t, err)
		amqpMust(t, os.WriteFile(segment, bytes.ReplaceAll(data, []byte(doomed), bytes.ToUpper([]byte(doomed))), 0o600))
	}
	result := rig.Rota(t, "store", "repair", "--data", folder)
	f.wantIn(result.Stdout+result.Stderr, "Repaired", "rota cluster recover")

	// Without a recovery it never runs.
	n.Restart()
	n.WaitLog("replica set aside")
	n.Stop()
	f.wantIn(rig.Rota(t, "cluster", "recover", "--data", n.Dir).Stdout, "rota store repair")
	aside, _ := filepath.Glob(folder + ".damaged-*")
	amqpMust(t, os.RemoveAll(folder))
	amqpMust(t, os.Rename(aside[0], folder))

	f.wantIn(rig.Rota(t, "cluster", "recover", "--data", n.Dir, "--yes").Stdout, "Recovered")
	n.Restart()
	f.Await(n)
	f.takeBacklog(n)
}
