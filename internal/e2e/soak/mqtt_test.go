package soak

import (
	"errors"
	"math"
	"testing"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/internal/e2e/rig"
	"github.com/rotamq/rota/internal/e2e/workload"
)

func (l *load) addMQTTPublisher(v rig.Version, qos byte, t traits) {
	index := len(l.publishers)
	p := &workload.Publisher{Index: index, QoS: qos, Pace: func(sent int) int { return l.allowance(index, sent) }}
	if t&roams == 0 {
		p.IDs = math.MaxUint16
	} else {
		p.Retains = t&persistent != 0
	}
	l.publishers = append(l.publishers, publisher{qos, p})
	c := l.addClient("publisher", t, nil)
	c.wraps = qos > 0 && t&roams == 0
	connect := c.speakMQTT(v, p)
	if connect.Resume {
		l.broker.Connect(connect).Disconnect()
	}
}

func (l *load) addMQTTMember(s *subscription, v rig.Version, t traits, options ...packets.User) *client {
	c := l.addClient("consumer", t, s)
	c.wraps = t&roams == 0 && !s.sleeps
	connect := c.speakMQTT(v, &workload.Consumer{Ledger: s.Ledger, Joins: t&persistent == 0, Options: packets.Properties{User: options}})
	if connect.Resume {
		first := l.broker.Connect(connect)
		first.Subscribe(s.Filter, s.QoS)
		first.Disconnect()
	}
	return c
}

var errOrdered = errors.New("the client has an order to end its connection")

func (c *client) speakMQTT(v rig.Version, role workload.Role) rig.Connect {
	mqtt := workload.Client{Connect: rig.Connect{Version: v, ID: c.name}, Role: role, Pings: true}
	if c.traits&persistent != 0 {
		mqtt.Connect = rig.Persistent(v, c.name)
	}
	c.mqtt = true
	readyAt := packets.CONNACK
	if c.consumes && !mqtt.Connect.Resume {
		readyAt = packets.SUBACK
	}
	c.converse = func(t testing.TB, b *rig.Broker) (o order) {
		var abandoned *rig.Raw
		for {
			conn := b.Dial(v)
			c.ids = packetIDs{}
			err := mqtt.Converse(conn, func(p rig.Packet) error {
				if p.Type == readyAt {
					c.setReady(true)
				}
				if abandoned != nil {
					abandoned.Rest() // the broker must close it
					abort(abandoned.Conn)
					abandoned = nil
				}
				c.ids.note(p)
				var ends bool
				if o, ends = c.next(); ends {
					return errOrdered
				}
				return nil
			})
			if !errors.Is(err, errOrdered) {
				t.Fatal(err)
			}
			switch o.move {
			case takeOver:
				abandoned = conn
				continue
			case reset:
				abort(conn.Conn)
			default:
				conn.Disconnect()
			}
			return o
		}
	}
	return mqtt.Connect
}

// packetIDs is what one connection has seen of the IDs of its messages: the
// broker's on a consumer's, and its own in a publisher's acknowledgements.
type packetIDs struct {
	count int
	high  bool // one near the top has come since the last near the bottom
	wraps int
}

func (ids *packetIDs) note(p rig.Packet) {
	if p.ID == 0 || p.Type != packets.PUBLISH && p.Type != packets.PUBACK && p.Type != packets.PUBREC {
		return
	}
	// The broker's IDs rise only roughly, so a wrap also needs enough of them for a whole turn.
	const edge = 256
	switch ids.count++; {
	case p.ID > math.MaxUint16-edge:
		ids.high = true
	case p.ID < edge && ids.high && ids.count > (ids.wraps+1)*math.MaxUint16:
		ids.high = false
		ids.wraps++
	}
}
