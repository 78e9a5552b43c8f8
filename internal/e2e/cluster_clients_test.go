package e2e

import (
	"fmt"
	"os"
	"testing"

	"github.com/Azure/go-amqp"
	"github.com/eclipse/paho.golang/packets"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rawamqp"
	"github.com/rotamq/rota/internal/e2e/rig"
)

func withLastWords(id, payload string) rig.Connect {
	return rig.Connect{ID: id, Will: new(rig.Message("will", 1, payload))}
}

// openSole connects as JMS does. The error is nil unless the open was refused.
func openSole(t *testing.T, n *rig.Node, id string) (*rawamqp.Client, *codec.Error) {
	t.Helper()
	c, answer := rawamqp.Try(t, n.Broker, codec.Open{ContainerID: []byte(id), DesiredCapabilities: codec.MakeSymbols("sole-connection-for-container")})
	if failed, _ := answer.Properties.Get("amqp:connection-establishment-failed").Bool(); failed {
		return c, c.AwaitClose()
	}
	return c, nil
}

func mustOpenSole(t *testing.T, n *rig.Node, id string) *rawamqp.Client {
	t.Helper()
	c, err := openSole(t, n, id)
	c.Must(err)
	return c
}

func TestClusterClientsOfThreeNodes(t *testing.T) {
	t.Parallel()
	nodes := rig.StartCluster(t, 3).Nodes

	t.Run("an MQTT ID is taken over, will first", func(t *testing.T) {
		watcher := nodes[0].For(t).Raw("watcher")
		watcher.Subscribe("will", 1)
		old := nodes[0].For(t).Connect(withLastWords("c", "0"))
		for i := 1; i < 8; i++ {
			next := nodes[i/2%3].For(t).Connect(withLastWords("c", fmt.Sprint(i)))
			_ = old.Write(old.Encode(rig.Message("will", 0, "from a connection that should be closed")))
			old.ExpectClose(0x8E)
			watcher.Ack(watcher.ExpectMessage(fmt.Sprint(i - 1)))
			old = next
		}
		old.Disconnect()
		nodes[1].For(t).Raw("c").Publish(rig.Message("will", 1, "no more"))
		watcher.ExpectMessage("no more")
	})

	t.Run("of many connections at once, one for each ID stays", func(t *testing.T) {
		var clients [100][3]*rig.Raw
		for i := range clients {
			for j, n := range nodes {
				clients[i][j] = n.For(t).Dial(rig.V5)
				clients[i][j].SendBytes(rig.Connect{ID: fmt.Sprint("storm", i)}.Encode())
			}
		}
		for _, rivals := range clients {
			for _, c := range rivals {
				wantEqual(t, "the CONNACK's code", c.Expect(packets.CONNACK).Reason, 0)
			}
			alive := 0
			for _, c := range rivals {
				_ = c.Write([]byte{packets.PINGREQ << 4, 0}) // it may be closed
				if p, _ := c.Read(); p.Type == packets.PINGRESP {
					alive++
				}
			}
			wantEqual(t, "the connections that stay", alive, 1)
		}
	})

	t.Run("a JMS ID is refused while it is in use", func(t *testing.T) {
		for i := range 6 {
			holder := mustOpenSole(t, nodes[i%3], "jms")
			for _, n := range nodes {
				c, err := openSole(t, n, "jms")
				c.Refused(err, codec.InvalidField, "in use")
			}
			holder.Begin()
			holder.Close()
		}
		// Connections that do not ask to be alone share an ID.
		rawamqp.Open(t, nodes[0].Broker, "shared")
		rawamqp.Open(t, nodes[1].Broker, "shared")
		c, err := openSole(t, nodes[2], "shared")
		c.Refused(err, codec.InvalidField, "in use")
	})

	t.Run("a reply finds a temporary destination", func(t *testing.T) {
		asker, answerer := dialAMQP(t, nodes[0].Broker, "asker"), dialAMQP(t, nodes[1].Broker, "answerer")
		for range 10 {
			requests := answerer.receiver("requests", amqp.ReceiverOptions{})
			for _, kind := range []string{"temporary-queue", "temporary-topic"} {
				replies := asker.receiver("", amqp.ReceiverOptions{DynamicAddress: true, SourceCapabilities: []string{kind}})
				sender := answerer.sender(replies.Address(), kind)
				request := amqpPersistent("request")
				request.Properties = &amqp.MessageProperties{ReplyTo: new(replies.Address())}
				asker.sendTo("requests", request)
				got := answerer.expect(requests, "request", 0)
				amqpMust(t, requests.AcceptMessage(answerer.ctx, got))
				answerer.sendTo(*got.Properties.ReplyTo, amqpPersistent("reply"), kind)
				asker.take(replies, "reply")

				_, err := answerer.tryReceiver(replies.Address(), amqp.ReceiverOptions{})
				amqpRefused(t, err, amqp.ErrCondNotAllowed, "only the connection that made")
				amqpMust(t, replies.Close(asker.ctx))
				rig.Eventually(t, "the producer to be refused", func() bool {
					err = sender.Send(answerer.ctx, amqpPersistent("late"), nil)
					return err != nil
				})
				amqpRefused(t, err, amqp.ErrCondNotFound, "does not exist")
			}
			amqpMust(t, requests.Close(answerer.ctx))
		}
	})
}

func TestClusterClientIDBelongsToItsUser(t *testing.T) {
	t.Parallel()
	config := rig.WriteFile(t, t.TempDir()+"/rota.toml", amqpUsers(t, "ann", "bob"))
	nodes := rig.NewCluster(t, 2, rig.Options{Config: config}).Start().Nodes
	as := func(user string) rig.Connect {
		connect := withLastWords("c", "of "+user)
		connect.User, connect.Password = user, "secret-"+user
		return connect
	}
	ann := nodes[0].Connect(as("ann"))
	wantEqual(t, "the CONNACK's code", nodes[1].Try(as("bob")).Connack.Reason, mqttNotAuthorized)
	ann.Quiet()
	ann.Disconnect()
	nodes[1].Connect(as("bob"))
	watcher := nodes[0].Connect(rig.Connect{User: "ann", Password: "secret-ann"})
	watcher.Subscribe("will", 1)
	nodes[1].Stop()
	watcher.ExpectMessage("of bob")
}

func TestClusterPublishesTheWillsOfANodeThatHasGone(t *testing.T) {
	t.Parallel()
	c := rig.StartCluster(t, 3)
	first, second, lost := c.Nodes[0], c.Nodes[1], c.Nodes[2]
	watcher := first.Raw("watcher")
	watcher.Subscribe("will", 0)
	seen := map[string]bool{}
	awaitWill := func(payload string) {
		for !seen[payload] {
			seen[string(watcher.Expect(packets.PUBLISH).Payload)] = true
		}
	}

	lost.Connect(withLastWords("", "restarted"))
	lost.Kill()
	lost.Restart()
	awaitWill("restarted")

	c.Await(c.Nodes...)
	lost.Connect(withLastWords("polite", "never")).Disconnect()
	lost.Connect(rig.Connect{ID: "c", Will: new(retainedMessage("will", 1, "killed"))})
	mustOpenSole(t, lost, "jms")
	lost.Kill()
	// Each waits for the lease to lapse, and so what the client then says follows its will.
	second.Raw("c").Publish(retainedMessage("will", 1, "back"))
	mustOpenSole(t, first, "jms")
	expectRetainedOn(t, "will", "back", first, second)

	if err := os.RemoveAll(lost.Dir); err != nil {
		t.Fatal(err)
	}
	lost.Restart()
	c.Await(c.Nodes...)
	expectRetainedOn(t, "will", "back", lost)
	awaitWill("killed")
	wantEqual(t, "the will of a client that said goodbye", seen["never"], false)
}

func TestClusterRefusesANodeThatWasFoundedApart(t *testing.T) {
	t.Parallel()
	ours := rig.StartCluster(t, 1).Nodes[0]
	theirs := rig.StartCluster(t, 1, "--node", "stray").Nodes[0]
	ours.Raw("").Publish(retainedMessage("whose", 1, "ours"))
	theirs.Raw("").Publish(retainedMessage("whose", 1, "theirs"))
	theirs.Join(ours)
	theirs.Restart()
	ours.WaitLog("refused a node of another cluster", "node=stray")
	theirs.WaitLog("refused a node of another cluster", "node=n0")
	expectRetainedOn(t, "whose", "theirs", theirs)
	expectRetainedOn(t, "whose", "ours", ours)
	wantEqual(t, "the links", len(ours.LogLines("cluster link up")), 0)

	theirs.Stop()
	if err := os.RemoveAll(theirs.Dir); err != nil {
		t.Fatal(err)
	}
	theirs.Restart()
	expectRetainedOn(t, "whose", "ours", theirs)
}
