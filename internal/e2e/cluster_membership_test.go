package e2e

import (
	"net"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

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

func TestClusterJoinsByName(t *testing.T) {
	t.Parallel()
	c := rig.NewCluster(t, 2, rig.Options{})
	seed, joiner := c.Nodes[0], c.Nodes[1]
	_, port, _ := net.SplitHostPort(seed.Control)
	seed.Flags = append(seed.Flags, "--cluster", "localhost:"+port, "--join", "")
	joiner.Flags = append(joiner.Flags, "--join", "localhost:"+port)
	c.Start()
	expectCrossing(seed, joiner)
}

func TestClusterNodeHasTheSubscriptionsBeforeItServes(t *testing.T) {
	t.Parallel()
	for name, suspected := range map[string]bool{"unnoticed": false, "suspected": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := rig.StartCluster(t, 3, "--log-level", "debug")
			seed, slow := c.Nodes[0], c.Nodes[2]
			subscriber := slow.Raw("subscriber")
			subscriber.Subscribe("t", 1)
			suspicion := "Suspect " + nodeID(slow)
			earlier := []int{len(c.Nodes[0].LogLines(suspicion)), len(c.Nodes[1].LogLines(suspicion))}

			// It stalls for longer than a start takes, but is not taken for dead.
			slow.Signal(syscall.SIGSTOP)
			if suspected {
				rig.Eventually(t, "a node to suspect n2", func() bool {
					for i, count := range earlier {
						if seed = c.Nodes[i]; len(seed.LogLines(suspicion)) > count {
							return true
						}
					}
					return false
				})
			}
			pid := slow.PID()
			time.AfterFunc(700*time.Millisecond, func() { _ = syscall.Kill(pid, syscall.SIGCONT) })
			c.Add("--join", seed.Control).Raw("publisher").Publish(rig.Message("t", 1, "at once"))
			subscriber.ExpectMessage("at once")
		})
	}
}

func nodeID(n *rig.Node) string {
	_, rest, _ := strings.Cut(n.WaitLog("running as a cluster node"), " id=")
	return rest[:16]
}

func TestClusterTakesAKilledNodeBackAtANewAddress(t *testing.T) {
	t.Parallel()
	c := rig.StartCluster(t, 3)
	moved := c.Nodes[2]
	before := nodeID(moved)
	moved.Kill()
	moved.Move()
	moved.Join() // it has only its memory to go by
	moved.Restart()
	if after := nodeID(moved); after != before {
		t.Errorf("its ID was %s, and is %s", before, after)
	}
	expectCrossing(c.Nodes[0], moved)
	c.Await(c.Nodes...)

	// A wiped node is a new one under the old name.
	moved.Kill()
	if err := os.RemoveAll(moved.Dir); err != nil {
		t.Fatal(err)
	}
	moved.Join(c.Nodes[1])
	moved.Restart()
	if nodeID(moved) == before {
		t.Error("it has kept its ID")
	}
	expectCrossing(c.Nodes[0], moved)
}

func TestClusterNodeDrainsToItsPeersBeforeItLeaves(t *testing.T) {
	t.Parallel()
	c := rig.NewRelayedCluster(t, 3, rig.Options{Flags: []string{"--shutdown-timeout", "30s"}}).Start()
	stayer, leaver := c.Nodes[0], c.Nodes[2]
	subscriber, publisher := stayer.Raw("subscriber"), leaver.Raw("publisher")
	subscriber.Subscribe("t", 1)
	c.Cut(leaver, stayer)
	publisher.Publish(rig.Message("t", 1, "accepted"))
	c.Sever() // what the relay held is now only in the leaver's memory
	leaver.Signal(syscall.SIGTERM)
	publisher.Rest()
	time.Sleep(time.Second) // a node that did not wait would be gone
	c.Heal()
	subscriber.ExpectMessage("accepted")
	if status := leaver.Wait(); status != 0 {
		t.Errorf("it exited with %d", status)
	}
	stayer.WaitLog("a node has left", "node=n2")
}

func TestClusterHealsAfterAPartition(t *testing.T) {
	t.Parallel()
	c := rig.NewRelayedCluster(t, 3, rig.Options{})
	// The node that is cut off is nobody's seed, and has none.
	c.Nodes[0].Join()
	c.Nodes[1].Join(c.Nodes[0])
	c.Nodes[2].Join(c.Nodes[0])
	c.Start()
	alone := c.Nodes[2]
	alone.Join()
	alone.Restart()
	c.Await(c.Nodes...)
	subscriber := alone.Raw("subscriber")

	c.Partition(alone)
	c.AwaitLinks(alone)
	c.Await(c.Nodes[:2]...)
	c.Nodes[0].WaitLog("a node is down", "node=n2")
	subscriber.Subscribe("meanwhile", 1)
	expectCrossing(c.Nodes[0], c.Nodes[1])

	c.Heal()
	c.Await(c.Nodes...)
	expectCrossing(c.Nodes[0], alone)
	c.Nodes[0].Raw("publisher").Publish(rig.Message("meanwhile", 1, "healed"))
	subscriber.ExpectMessage("healed")
}

func TestClusterTakesAFrozenNodeBack(t *testing.T) {
	t.Parallel()
	c := rig.StartCluster(t, 3)
	frozen := c.Nodes[2]
	frozen.Signal(syscall.SIGSTOP)
	defer frozen.Signal(syscall.SIGCONT)
	c.AwaitLinks(c.Nodes[:2]...)
	frozen.Signal(syscall.SIGCONT)
	c.Await(c.Nodes...)
	expectCrossing(c.Nodes[0], frozen)
}
