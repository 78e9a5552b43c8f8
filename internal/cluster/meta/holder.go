package meta

import (
	"slices"

	"github.com/rotamq/rota/internal/cluster/codec"
)

// A Protocol has client IDs of its own. The values are stored, and never change.
type Protocol uint8

// A new MQTT connection takes its ID over, and a new AMQP connection is refused one that is in use.
const (
	MQTT Protocol = iota + 1
	AMQP
)

type clientID struct {
	protocol Protocol
	name     string
}

// A connection is named by its node's run and a number.
type connection struct{ node, born, serial uint64 }

type standing uint8

const (
	held standing = iota
	// An ousted connection has lost its ID, and its node has yet to close it.
	ousted
	// An orphan's node has lost its lease, and its will has yet to be published.
	orphan
)

// A holder is a connection's claim to a client ID.
type holder struct {
	client clientID
	connection
	stamp     uint64 // of its arrival
	user      string
	will      []byte // or nil
	exclusive bool
	displaces bool // older connections
	standing  standing
}

func encodeClaimant(e *codec.Encoder, op uint64, client clientID, c connection) {
	e.Numbers(op, uint64(client.protocol))
	e.Text(client.name)
	e.Numbers(c.node, c.born, c.serial)
}

func encodeHolder(e *codec.Encoder, h holder) {
	encodeClaimant(e, opClaim, h.client, h.connection)
	e.Numbers(h.stamp, codec.Bit(h.exclusive), codec.Bit(h.displaces), uint64(h.standing))
	e.Text(h.user)
	e.Field(h.will)
}

func decodeClientID(d *codec.Decoder) clientID { return clientID{Protocol(d.Number()), d.Text()} }

func decodeConnection(d *codec.Decoder) connection {
	return connection{d.Number(), d.Number(), d.Number()}
}

func decodeHolder(d *codec.Decoder) holder {
	return holder{
		client: decodeClientID(d), connection: decodeConnection(d), stamp: d.Number(), exclusive: d.Flag(), displaces: d.Flag(),
		standing: standing(d.Number()), user: d.Text(), will: d.Field(),
	}
}

func (h *holder) conflicts(other *holder) bool {
	return other.standing == held && other.connection != h.connection && (h.exclusive || other.exclusive || h.user != other.user)
}

// mayDisplace holds to the rule that a live connection belongs to its user.
func (h *holder) mayDisplace(other *holder) bool {
	return h.displaces && (other.user == "" || other.user == h.user)
}

// rival returns a holder that keeps h from its ID, or nil.
func (s *state) rival(h *holder) *holder {
	holders := s.holders[h.client]
	for i := range holders {
		if other := &holders[i]; h.conflicts(other) && (!h.mayDisplace(other) || other.stamp > h.stamp) {
			return other
		}
	}
	return nil
}

func (s *state) claim(h holder) {
	if rival := s.rival(&h); rival != nil {
		s.observer.contested(rival.node)
		return
	}
	s.change(h.client, func(other *holder) bool {
		if h.conflicts(other) {
			other.standing = ousted
		}
		return other.connection != h.connection
	}, h)
}

// release leaves an orphan to whoever publishes its will: what its own node
// published meanwhile may have reached nobody.
func (s *state) release(client clientID, c connection, willOut bool) {
	s.change(client, func(h *holder) bool { return h.connection != c || (h.standing == orphan) != willOut })
}

// change lets keep alter or drop each holder of an ID, and then adds some.
func (s *state) change(client clientID, keep func(*holder) bool, added ...holder) {
	var holders []holder
	for _, h := range s.holders[client] {
		if keep(&h) {
			holders = append(holders, h)
		}
	}
	s.setHolders(client, append(holders, added...))
}

func (s *state) setHolders(client clientID, holders []holder) {
	s.bytes += cost(holders) - cost(s.holders[client])
	if s.holders[client] = holders; len(holders) == 0 {
		delete(s.holders, client)
	}
	if delete(s.orphaned, client); slices.ContainsFunc(holders, func(h holder) bool { return h.standing == orphan }) {
		s.orphaned[client] = true
	}
	s.observer.claimsChanged(client)
}

func cost(holders []holder) (bytes int) {
	for _, h := range holders {
		bytes += holderOverhead + len(h.client.name) + len(h.user) + len(h.will)
	}
	return bytes
}
