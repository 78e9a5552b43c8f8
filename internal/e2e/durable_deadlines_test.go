package e2e

import (
	"slices"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

func leavingWill(connect rig.Connect, delay uint32) rig.Connect {
	return withWillAfter(connect, "wills/"+connect.ID, delay)
}

// willsSoFar takes the wills that the watcher has, and sorts them.
func willsSoFar(b *rig.Broker, watcher rig.Connect) (wills []string) {
	b.Raw("marker").Publish(rig.Message("wills/end", 1, "end"))
	c := b.Connect(watcher)
	for {
		p := c.Expect(packets.PUBLISH)
		if c.Ack(p); p.Topic == "wills/end" {
			break
		}
		wills = append(wills, string(p.Payload))
	}
	awaitDisk(c)
	c.Disconnect()
	slices.Sort(wills)
	return wills
}

func TestDurableWillsOfConnectedClients(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		watcher := rig.Persistent(rig.V5, "watcher")
		parkSession(b.Broker, watcher, 1, "wills/+")
		retaining := leavingWill(rig.Persistent(rig.V311, "retaining"), 0)
		retaining.Will.Retain = true
		b.Connect(retaining)
		b.Connect(leavingWill(rig.Connect{ID: "clean"}, 0))
		b.Connect(leavingWill(rig.Connect{ID: "clean-delayed"}, 3600)) // the session ends first
		b.Connect(leavingWill(rig.Persistent(rig.V5, "delayed"), 1000))
		b.Connect(leavingWill(rig.Persistent(rig.V5, "returning"), 1000))
		b.Connect(leavingWill(rig.Persistent(rig.V5, "polite"), 0)).Disconnect()
		b.Connect(leavingWill(rig.Connect{ID: "polite-clean"}, 0)).Disconnect()
		b.Connect(leavingWill(rig.Persistent(rig.V5, "dropped"), 0)).Drop()
		awaitDisk(b.Raw("p"))

		b.restart()
		if got, want := willsSoFar(b.Broker, watcher), []string{"clean", "clean-delayed", "dropped", "retaining"}; !slices.Equal(got, want) {
			t.Fatalf("wills: %q, want %q", got, want)
		}
		b.Connect(rig.Persistent(rig.V5, "returning"))

		// None comes twice, and ending a session brings its delayed will out.
		b.restart()
		b.Raw("returning")
		b.Raw("delayed")
		if got := willsSoFar(b.Broker, watcher); !slices.Equal(got, []string{"delayed"}) {
			t.Errorf("wills after the second restart: %q", got)
		}
		if got := retainedNow(t, b.Broker); !slices.Contains(got, "wills/retaining 1 retaining") {
			t.Errorf("retained: %q", got)
		}
	})
}

// A clock that began again at the start would leave the short-lived things there.
func TestDurableDeadlinesPassWhileStopped(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		const short, long = 2, 1000
		watcher, owner := rig.Persistent(rig.V5, "watcher"), rig.Persistent(rig.V5, "owner")
		parkSession(b.Broker, watcher, 1, "wills/+")
		parkSession(b.Broker, owner, 1, "news/+")
		publisher := b.Raw("p")
		began := time.Now()
		publisher.Publish(expiring(retainedMessage("news/short", 1, "short"), short), expiring(retainedMessage("news/long", 1, "long"), long))
		parkSession(b.Broker, sessionFor("short", short), 1, "t")
		parkSession(b.Broker, sessionFor("long", long), 1, "t")
		b.Connect(sessionFor("shortened", long)).Send(rig.Packet{
			Type: packets.DISCONNECT, Props: packets.Properties{SessionExpiryInterval: new(uint32(short))},
		})
		b.Connect(leavingWill(sessionFor("will-short", long), short)).Drop()
		b.Connect(leavingWill(sessionFor("will-long", long), long/2)).Drop()
		b.Connect(leavingWill(sessionFor("session-short", short), long)).Drop()
		b.WaitMetric(1, "rota_clients")
		awaitDisk(publisher)
		b.end()
		time.Sleep(short*time.Second + 100*time.Millisecond)
		b.start()

		for id, present := range map[string]bool{"short": false, "shortened": false, "long": true} {
			connectPresent(t, b.Broker, sessionFor(id, long), present)
		}
		late := b.Raw("late")
		late.Subscribe("news/+", 1)
		for _, c := range []*rig.Raw{late, b.Connect(owner)} {
			left := c.ExpectMessage("long").Props.MessageExpiry
			if left == nil || *left > long-short || float64(*left) < long-1-time.Since(began).Seconds() {
				t.Errorf("the Message Expiry Interval is %v after %v", &packets.Properties{MessageExpiry: left}, time.Since(began))
			}
			c.Quiet()
		}
		if got, want := willsSoFar(b.Broker, watcher), []string{"session-short", "will-short"}; !slices.Equal(got, want) {
			t.Errorf("wills: %q, want %q", got, want)
		}
	})
}

func TestDurableDeadlinesComeAfterARestart(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		const seconds = 3
		watcher := rig.Persistent(rig.V5, "watcher")
		parkSession(b.Broker, watcher, 1, "wills/+")
		parkSession(b.Broker, rig.Persistent(rig.V5, "owner"), 1, "news")
		b.Connect(sessionFor("connected", seconds)).Subscribe("t", 1)
		began := time.Now()
		b.Connect(leavingWill(sessionFor("delayed", 1000), seconds)).Drop()
		b.Raw("p").Publish(expiring(rig.Message("news", 1, "stale"), seconds))
		b.restart()

		c := b.Connect(watcher)
		takeInOrder(c, "delayed")
		if waited := time.Since(began); waited < seconds*time.Second-100*time.Millisecond {
			t.Errorf("the will came after %v", waited)
		}
		b.WaitMetric(0, storeBacklog) // with no consumer to find it stale
		b.WaitMetric(3, "rota_sessions")
		connectPresent(t, b.Broker, sessionFor("connected", seconds), false)
	})
}

func TestDurableMaxSessionExpiry(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		sessions := []rig.Connect{rig.Persistent(rig.V311, "three"), rig.Persistent(rig.V5, "five")}
		for _, session := range sessions {
			parkSession(b.Broker, session, 1, "t")
		}
		b.Raw("p").Publish(rig.Message("t", 1, "a"), rig.Message("t", 1, "b"))
		b.end()

		// The limit also holds for sessions from before it was set.
		time.Sleep(time.Second)
		b.flags = []string{"--max-session-expiry", "1s"}
		b.start()
		for _, session := range sessions {
			c := connectPresent(t, b.Broker, session, false)
			b.WaitLog("ended with a backlog", "owner="+session.ID, "messages=2\n")
			if granted := c.Connack.Props.SessionExpiryInterval; session.Version == rig.V5 && (granted == nil || *granted != 1) {
				t.Errorf("CONNACK has %v", &c.Connack.Props)
			}
			c.Disconnect()
		}
		b.WaitMetric(0, "rota_sessions")
		awaitDisk(b.Raw("p"))

		// What has ended stays so without the limit.
		b.flags = nil
		b.restart()
		for _, session := range sessions {
			connectPresent(t, b.Broker, session, false)
		}
	})
}
