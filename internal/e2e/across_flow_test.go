package e2e

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func TestAcrossTightQueues(t *testing.T) {
	t.Parallel()
	c := rig.StartCluster(t, 2, tightQueues...)
	runTenants(t, c, map[string]func(*testing.T, *tenant){
		"own":      func(t *testing.T, x *tenant) { fullSubscriptionPausesItsPublishers(t, x, 0, x.own("t")) },
		"group":    func(t *testing.T, x *tenant) { fullSubscriptionPausesItsPublishers(t, x, 0, x.group("t")) },
		"keyed":    func(t *testing.T, x *tenant) { fullSubscriptionPausesItsPublishers(t, x, 0, x.group("t"), byTopic) },
		"keyed-to": func(t *testing.T, x *tenant) { fullSubscriptionPausesItsPublishers(t, x, 1, x.group("t"), byTopic) },
	})
	// Its clients stay until drops are counted, since the last may not have acknowledged yet.
	clientsInACycleOverNodesDoNotDeadlock(t, newTenant(t, c))
	for _, n := range c.Nodes {
		wantEqual(t, "drops on "+n.Name, n.Metric(metricDropped), 0)
	}
}

func fullSubscriptionPausesItsPublishers(t *testing.T, x *tenant, from int, filter string, options ...string) {
	const more = 300
	slow, crew := x.mqtt(1-from, "slow", roomFor(8)).subscribe(filter, 1, options...), x.crew()
	crew.addMQTT(1-from, "healthy", x.own("other"), 1)
	paused, admitted := pumpUntilPaused(x.node(from), x.raw(from, "paused"), numberedOn(x.own("t"), 1, 0), more)

	x.pump(from, "other", 300, 0).finish(t)
	crew.awaitCopies(1, 300)
	wantEqual(t, "the messages admitted while it was paused", int(paused.confirmed.Load())-admitted, 0)
	for n := range admitted + more {
		slow.take(fmt.Sprint(n))
	}
	paused.finish(t)
}

func clientsInACycleOverNodesDoNotDeadlock(t *testing.T, x *tenant) {
	arrived := make(chan error, 400)
	relay(t, x.node(0), "a", x.own("a"), x.own("b"), arrived)
	relay(t, x.node(1), "b", x.group("b"), x.own("a"), arrived)
	flood(t, x.node(0), arrived, 200, x.own("a"), x.own("b"))
}

// Each way, more is offered than a node has memory for.
func TestAcrossSmallMemoryUnderLoadBothWays(t *testing.T) {
	t.Parallel()
	const size, count = 64 << 10, 400
	x := newTenant(t, rig.StartCluster(t, 2, "--memory", "32MiB", "--stall-timeout", "1h"))
	crew, publishers := x.crew(), map[string]*rig.Raw{}
	for node := range x.Nodes {
		own, shared := fmt.Sprint("own", node), fmt.Sprint("shared", node)
		crew.addMQTT(node, own, x.own(own), 1)
		crew.addMQTT(node, shared, "$share/g/"+x.own(shared), 1)
		publishers[own], publishers[shared] = x.raw(1-node, "to "+own), x.raw(1-node, "to "+shared)
	}
	var pumps []*pump
	crew.pace.Store(int64(200 * time.Millisecond)) // slow, but a stalled consumer would be disconnected
	for topic, publisher := range publishers {
		pumps = append(pumps, startPump(publisher, numberedOn(x.own(topic), 1, size), count, 8))
	}
	// Not each: the first to reach its budget may evict the consumers that the other's backlog is for.
	rig.Eventually(t, "a node to pause a publisher", func() bool {
		return slices.ContainsFunc(x.Nodes, func(n *rig.Node) bool { return n.Metric("rota_publisher_pauses_total") > 0 })
	})
	crew.pace.Store(int64(time.Millisecond))
	for _, p := range pumps {
		p.finish(t)
	}
	// A busy machine can hold a consumer up for the half second that gets it disconnected.
	evicted := func(consumer string) bool {
		return slices.ContainsFunc(x.Nodes, func(n *rig.Node) bool { return len(n.LogLines(x.own(consumer), "slow consumer")) > 0 })
	}
	served := 0
	for consumer := range publishers {
		rig.Eventually(t, consumer+" to have everything", func() bool { return len(crew.had(consumer)) >= count || evicted(consumer) })
		if evicted(consumer) {
			t.Log(consumer, "was disconnected")
			continue
		}
		wantCount(t, consumer, crew.had(consumer), count)
		served++
	}
	wantEqual(t, "having served a consumer to the end", served > 0, true)
}
