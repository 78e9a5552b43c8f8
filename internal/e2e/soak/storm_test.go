package soak

import (
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"

	codec "github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/e2e/rawamqp"
	"github.com/rotamq/rota/internal/e2e/rig"
)

// playStorm keeps the roaming clients on the move, while visitors come and go.
func (l *load) playStorm() {
	var visitors sync.WaitGroup
	defer visitors.Wait()
	end := time.Now().Add(l.storm)
	over := func() bool { return time.Now().After(end) || l.life.Err() != nil }
	visitors.Go(func() { l.attempt("the crowd", l.crowdVisits) })
	for name, visit := range visits {
		visitors.Go(func() {
			// Twice at least, since a visit's turn decides how it goes.
			for turn := 0; (turn < 2 || !over()) && l.attempt(name, func(t testing.TB, b *rig.Broker) { visit(l.visitor(t, b, turn)) }); turn++ {
				time.Sleep(50 * time.Millisecond)
			}
		})
	}
	// At first all of them are told something at once, and then each about twice in the longest pause.
	for odds := 1; !over(); odds = 10 {
		for _, c := range l.clients {
			if c.traits&roams != 0 && l.random.IntN(odds) == 0 {
				// Short pauses are the likelier.
				longest := l.pause >> l.random.IntN(8)
				c.give(order{move(l.random.IntN(int(moves))), time.Duration(l.random.Int64N(int64(longest)))})
			}
		}
		time.Sleep(l.pause / 20)
	}
}

// A visitor is a client that is never seen again. All its names are new, so that
// whatever the broker keeps of it adds up.
type visitor struct {
	*rig.Broker
	t       testing.TB
	name    string
	version rig.Version
	abrupt  bool
}

// visitorCount spans the warm-up and the load.
var visitorCount atomic.Int64

func (l *load) visitor(t testing.TB, b *rig.Broker, turn int) visitor {
	name := fmt.Sprintf("visitor-%d", visitorCount.Add(1))
	l.tally.visits.Add(1)
	return visitor{b, t, name, []rig.Version{rig.V5, rig.V311}[(turn+1)/2%2], turn%2 == 0}
}

var visits = map[string]func(visitor){
	"a will":           visitor.leaveWill,
	"a retained value": visitor.retain,
	"a session":        visitor.resumeSession,
	"a JMS client":     visitor.useJMS,
	"half a greeting":  visitor.breakOff,
}

func (v visitor) part(c *rig.Raw) {
	if v.abrupt {
		abort(c.Conn)
	} else {
		c.Disconnect()
	}
}

func (v visitor) leaveWill() {
	topic := "wills/" + v.name
	heir := v.Raw(v.name + "-heir")
	heir.Subscribe(topic, 1)
	c := v.Connect(rig.Connect{Version: v.version, ID: v.name, Will: new(rig.Message(topic, 1, "will"))})
	for _, filter := range []string{v.name + "/+/#", "$glob/" + v.name + "*.log", "$share/" + v.name + "/" + v.name} {
		c.Subscribe(filter, 1)
	}
	if v.part(c); v.abrupt {
		heir.Ack(heir.ExpectMessage("will"))
	}
	heir.Publish(rig.Message(topic, 1, "nothing more"))
	heir.ExpectMessage("nothing more")
	v.part(heir)
}

func (v visitor) retain() {
	c := v.Connect(rig.Connect{Version: v.version, ID: v.name})
	value := rig.Packet{Type: packets.PUBLISH, Topic: "values/" + v.name, QoS: 1, Retain: true, Payload: []byte("kept")}
	c.Publish(value)
	named := "$durable/" + v.name + "/" + value.Topic
	c.Subscribe(named, 1)
	c.Ack(c.ExpectMessage("kept"))
	c.Unsubscribe(named)
	value.Payload = nil
	c.Publish(value)
	v.part(c)
}

// resumeSession ends its session with a message in flight: by expiry, or by a clean start.
func (v visitor) resumeSession() {
	connect := rig.Persistent(v.version, v.name)
	c := v.Connect(connect)
	c.Subscribe(v.name, 2)
	v.part(c)
	sender := v.Raw(v.name + "-sender")
	sender.Publish(rig.Message(v.name, 2, "while away"))
	sender.Disconnect()
	connect.Props.SessionExpiryInterval = new(uint32(1))
	c = v.Connect(connect)
	c.ExpectMessage("while away")
	if v.part(c); v.version != rig.V5 {
		v.Raw(v.name).Disconnect()
	}
}

// useJMS leaves a temporary queue, a subscription and a transaction open.
func (v visitor) useJMS() {
	c := rawamqp.Open(v.t, v.Broker, v.name)
	durable, to := c.Link(rawamqp.Durably(rawamqp.From("durable", v.name, "topic"))), c.Link(rawamqp.To(v.name, "topic"))
	c.Link(rawamqp.Filtered(rawamqp.From("picky", v.name, "topic"), codec.KindSelectorFilter, "name <> '"+v.name+"' OR name IS NULL"))
	c.Link(codec.Attach{Target: &codec.Target{Terminus: codec.Terminus{Dynamic: true}}})
	c.Send(to, nil, "taken")
	c.Settle(c.Collect(durable, 1), codec.KindAccepted, nil)
	c.Must(c.Detach(durable, true))
	if c.Send(to, c.Declare(c.Coordinator()), "never committed"); v.abrupt {
		abort(c.Socket)
	} else {
		c.Close()
	}
}

func (v visitor) breakOff() {
	connect := rig.Persistent(v.version, v.name).Encode()
	mqtt, amqp := v.Dial(v.version), rawamqp.Dial(v.t, v.Broker)
	mqtt.SendBytes(connect[:len(connect)/2])
	if amqp.Write([]byte(codec.HeaderSASL)); v.abrupt {
		abort(mqtt.Conn)
		abort(amqp.Socket)
	}
}

// crowdVisits has many clients connect at once, join one group, and vanish at once.
func (l *load) crowdVisits(t testing.TB, b *rig.Broker) {
	crowd := make([]*rig.Raw, l.crowd)
	for turn := range crowd {
		v := l.visitor(t, b, turn)
		crowd[turn] = b.Dial(v.version)
		crowd[turn].SendBytes(rig.Connect{Version: v.version, ID: v.name, KeepAlive: 600}.Encode())
		crowd[turn].SendBytes(v.version.Subscribe(1, packets.Properties{}, 1, "$share/crowd/load/#", v.name))
	}
	for _, c := range crowd {
		if connack, suback := c.Expect(packets.CONNACK), c.Await(packets.SUBACK); connack.Reason != 0 || string(suback.Reasons) != "\x01\x01" {
			t.Fatalf("got %v and %v", connack, suback)
		}
	}
	for _, c := range crowd {
		abort(c.Conn)
	}
}
