package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
)

// A syncTamper is strace, attached to the test's own broker to change what
// the syncs of its log do.
type syncTamper struct {
	output rig.Buffer
	detach func()
}

func tamperWithSyncs(t *testing.T, b *rig.Broker, injection string) *syncTamper {
	t.Helper()
	if _, err := exec.LookPath("strace"); err != nil {
		t.Skip("this test needs strace")
	}
	args := []string{"-f", "-p", strconv.Itoa(b.PID()), "-e", "trace=fdatasync", "-e", "signal=none", "-e", "inject=fdatasync:" + injection}
	segments, _ := filepath.Glob(filepath.Join(b.Dir, "*.log")) // the pattern is well formed
	for _, segment := range segments {
		args = append(args, "-P", segment)
	}
	s, cmd, exited := new(syncTamper), rig.Command(t, "strace", args...), make(chan struct{})
	cmd.Stderr = &s.output
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	go func() {
		_ = cmd.Wait() // it ends by a signal, or with the broker
		close(exited)
	}()
	s.detach = sync.OnceFunc(func() {
		_ = cmd.Process.Kill() // the kernel then lets the broker go on
		<-exited
	})
	t.Cleanup(s.detach)
	rig.Eventually(t, "strace to attach", func() bool {
		select {
		case <-exited:
			if text := s.output.String(); strings.Contains(text, "not permitted") || strings.Contains(text, "denied") {
				t.Skipf("strace may not attach here: %s", text)
			}
			t.Fatalf("strace ended: %s", &s.output)
		default:
		}
		return strings.Contains(s.output.String(), " attached")
	})
	return s
}

// holdSyncs stops each sync before it begins, until detach.
func holdSyncs(t *testing.T, b *rig.Broker) *syncTamper {
	t.Helper()
	return tamperWithSyncs(t, b, "delay_enter=1000000000") // microseconds
}

// awaitSync returns once the broker has begun a sync, so that a slow machine
// cannot pass for a broker that waits for the disk.
func (s *syncTamper) awaitSync(t *testing.T) {
	t.Helper()
	rig.Eventually(t, "a sync", func() bool { return strings.Contains(s.output.String(), "fdatasync(") })
}

// A syncCase is a client whose next packet must wait for the disk.
type syncCase struct {
	name    string
	client  *rig.Raw
	provoke func()
	want    byte
}

func syncCases(b *rig.Broker) (cases []syncCase) {
	sends := func(name string, c *rig.Raw, data []byte, want byte) {
		cases = append(cases, syncCase{name, c, func() { c.SendBytes(data) }, want})
	}
	publishes := func(name string, c *rig.Raw, p rig.Packet, want byte) { sends(name, c, c.Encode(p), want) }
	persistent := func(id string) *rig.Raw { return b.Connect(rig.Persistent(rig.V5, id)) }
	subscribe := func(filter string) []byte {
		return rig.Frame(packets.SUBSCRIBE<<4|2, rig.Uint16(9), []byte{0}, rig.Text(filter), []byte{1})
	}

	parkSession(b, rig.Persistent(rig.V5, "offline"), 2, "stored", "$share/g/grouped")
	b.Raw("setup").Publish(retainedMessage("to-clear", 1, "x"))
	publishes("PUBACK", b.Raw("qos1"), rig.Message("stored", 1, "x"), packets.PUBACK)
	publishes("PUBACK for a group, in 3.1.1", b.Connect(rig.Connect{Version: rig.V311, ID: "v3"}), rig.Message("grouped", 1, "x"), packets.PUBACK)
	publishes("PUBREC", b.Raw("qos2"), rig.Message("stored", 2, "x"), packets.PUBREC)
	publishes("PUBREC for a session's packet ID", persistent("id-only"), rig.Message("nowhere", 2, "x"), packets.PUBREC)
	publishes("PUBACK for retaining", b.Raw("retain"), retainedMessage("retained", 1, "x"), packets.PUBACK)
	publishes("PUBACK for clearing", b.Raw("clear"), retainedMessage("to-clear", 1, ""), packets.PUBACK)

	sends("CONNACK of a new session", b.Dial(rig.V5), rig.Persistent(rig.V5, "new").Encode(), packets.CONNACK)
	parkSession(b, rig.Persistent(rig.V5, "old"), 1)
	sends("CONNACK that ends a session", b.Dial(rig.V5), rig.Connect{ID: "old"}.Encode(), packets.CONNACK)
	for i, prefix := range durablePrefixes {
		sends("SUBACK of "+prefix+"new", persistent(fmt.Sprint("joiner", i)), subscribe(prefix+"new"), packets.SUBACK)
	}
	sends("SUBACK of another sharer", persistent("sharer"), subscribe("$share/g/idle"), packets.SUBACK)
	leaver := persistent("leaver")
	leaver.Subscribe("$share/g/idle", 1)
	leaver.Subscribe("left", 1)
	sends("UNSUBACK", leaver, rig.Frame(packets.UNSUBSCRIBE<<4|2, rig.Uint16(9), []byte{0}, rig.Text("left")), packets.UNSUBACK)

	sends("SUBACK of a named durable, to a clean session", b.Raw("namer"), subscribe("$durable/n/new"), packets.SUBACK)
	deleter := b.Raw("deleter")
	deleter.Subscribe("$durable/n/old", 1)
	sends("UNSUBACK of a named durable, to a clean session", deleter,
		rig.Frame(packets.UNSUBSCRIBE<<4|2, rig.Uint16(9), []byte{0}, rig.Text("$durable/n/old")), packets.UNSUBACK)

	releaser := persistent("releaser")
	releaser.Send(rig.Message("nowhere", 2, "x"))
	publishes("PUBCOMP", releaser, rig.Packet{Type: packets.PUBREL, ID: releaser.Expect(packets.PUBREC).ID}, packets.PUBCOMP)

	receiver := persistent("receiver")
	receiver.Subscribe("received", 2)
	b.Raw("sender").Publish(rig.Message("received", 2, "x"))
	publishes("PUBREL", receiver, rig.Packet{Type: packets.PUBREC, ID: receiver.ExpectMessage("x").ID}, packets.PUBREL)

	// The second message is on disk and in memory, so only its packet ID can hold it up.
	for i, prefix := range durablePrefixes[:2] {
		narrow := rig.Persistent(rig.V5, fmt.Sprint("narrow", i))
		narrow.Props.ReceiveMaximum = new(uint16(1))
		c := b.Connect(narrow)
		c.Subscribe(prefix+narrow.ID, 2)
		b.Raw("sender").Publish(rig.Message(narrow.ID, 1, "first"), rig.Message(narrow.ID, 2, "second"))
		publishes("QoS 2 PUBLISH from "+prefix+narrow.ID, c, rig.Packet{Type: packets.PUBACK, ID: c.ExpectMessage("first").ID}, packets.PUBLISH)
	}
	return cases
}

// expectHeld wants no answer while the syncs are held, and all of them after.
func expectHeld(t *testing.T, b *rig.Broker, cases []syncCase) {
	t.Helper()
	syncs := holdSyncs(t, b)
	answers := make([]chan rig.Packet, len(cases))
	for i, c := range cases {
		answers[i] = make(chan rig.Packet, 1)
		c.provoke()
		go func() {
			p, _ := c.client.Read() // an error leaves no type
			answers[i] <- p
		}()
	}
	syncs.awaitSync(t)
	expectTrafficInMemory(b)
	time.Sleep(100 * time.Millisecond)
	for i, c := range cases {
		if len(answers[i]) > 0 {
			t.Fatalf("%s did not wait for the sync: %v", c.name, <-answers[i])
		}
	}
	syncs.detach()
	for i, c := range cases {
		if p := <-answers[i]; p.Type != c.want || p.Reason >= 0x80 {
			t.Errorf("%s: got %v", c.name, p)
		}
	}
}

// expectTrafficInMemory uses all that touches nothing durable.
func expectTrafficInMemory(b *rig.Broker) {
	c := b.Connect(leavingWill(rig.Connect{ID: "volatile"}, 0))
	for _, prefix := range durablePrefixes {
		c.Subscribe(prefix+"volatile", 2)
		for qos := range byte(3) {
			c.Publish(rig.Message("volatile", qos, "quick"))
			takeInOrder(c, "quick")
		}
		c.Unsubscribe(prefix + "volatile")
	}
	c.Disconnect()
}

// One at a time, so that each has to cause the sync that it waits for.
func TestDurableAnswersWaitForTheSync(t *testing.T) {
	t.Parallel()
	b := startDurable(t, "--connect-timeout", "5m")
	for _, c := range syncCases(b) {
		expectHeld(t, b, []syncCase{c})
	}
}

func TestDurableAnswersWaitBehindARunningSync(t *testing.T) {
	t.Parallel()
	b := startDurable(t, "--connect-timeout", "5m", "--loops", "1")
	expectHeld(t, b, syncCases(b))
}

func TestDurableFailedSyncIsNeverAcknowledged(t *testing.T) {
	t.Parallel()
	// A retry would succeed, as only the first call of each thread fails.
	for _, errno := range []string{"EIO", "ENOSPC"} {
		t.Run(errno, func(t *testing.T) {
			b, owner := startDurable(t), rig.Persistent(rig.V5, "owner")
			parkSession(b, owner, 1, "t")
			c := b.Raw("p")
			c.Publish(rig.Message("t", 1, "safe"))
			tamperWithSyncs(t, b, "error="+errno+":when=1")
			c.Send(rig.Message("t", 1, "doubtful"))
			if rest := c.Rest(); slices.ContainsFunc(rest, func(p rig.Packet) bool { return p.Type == packets.PUBACK && p.Reason < 0x80 }) {
				t.Errorf("got %v", rest)
			}
			if status := b.Wait(); status <= 0 {
				t.Errorf("the exit status is %d", status)
			}
			b.WaitLog("sync", ".log", "check the disk")
			b.Restart()
			b.Connect(owner).ExpectMessage("safe")
		})
	}
}

func TestDurableSyncInterval(t *testing.T) {
	acrossSignals(t, func(t *testing.T, b *restartable) {
		const count, syncs = 200, "rota_store_syncs_total"
		owner, jobs := rig.Persistent(rig.V5, "owner"), seriesOn("jobs", 64)
		parkSession(b.Broker, owner, 1, "jobs")
		publisher := b.Raw("p")
		for n := range count {
			publisher.Publish(jobs.message(n))
		}
		if got := b.Metric(syncs); got > count/10 {
			t.Errorf("%v syncs for %d acknowledgements, one after another", got, count)
		}

		// What was acknowledged is written, so only a power cut can lose it.
		b.flags = []string{"--sync", "100ms"}
		b.restart()
		publisher = b.Raw("p")
		sent := count
		for before := b.Metric(syncs); b.Metric(syncs) < before+3; sent++ {
			if sent == count+100 {
				t.Fatal("2 s of publishing saw fewer than 3 syncs")
			}
			publisher.Publish(jobs.message(sent))
			time.Sleep(20 * time.Millisecond)
		}
		b.restart()
		jobs.take(t, b.Connect(owner), 0, sent)
	}, "--sync", "1h")
}
