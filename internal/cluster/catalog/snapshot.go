package catalog

import (
	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/codec"
)

func (s *state) encode() []byte {
	e := make(codec.Encoder, 0, s.bytes/2)
	e.Numbers(s.tenures, s.versions.subscriptions, s.versions.objects)
	e.Numbers(s.generations[:]...)
	e.Numbers(uint64(len(s.nodes)))
	for id, n := range s.nodes {
		e.Numbers(id, n.epoch, n.seen.subscriptions, n.seen.objects, n.objectsToken)
	}
	e.Numbers(uint64(len(s.objects)))
	for key, value := range s.objects {
		e.Text(key)
		e.Field(value)
	}
	e.Numbers(uint64(len(s.subscriptions)))
	for queue, sub := range s.subscriptions {
		e.Numbers(queue, uint64(sub.traits), sub.home, sub.tenure, uint64(sub.idleSince), codec.Bit(sub.ended), codec.Bit(sub.movable))
		e.Text(sub.name)
		e.Text(sub.session)
		e.Field(sub.definition)
		e.Numbers(uint64(len(sub.attendance)))
		for id, here := range sub.attendance {
			e.Numbers(id, uint64(here))
		}
	}
	e.Numbers(uint64(len(s.sessions)))
	for clientID, session := range s.sessions {
		e.Text(clientID)
		e.Numbers(session.owner, session.host, session.tenure)
		e.Field(session.record)
		e.Numbers(uint64(len(session.shares)))
		for _, share := range session.shares {
			encodeShare(&e, share)
		}
	}
	return e
}

// decodeState takes an empty snapshot for a new cluster's.
func decodeState(snapshot []byte) (state, error) {
	s, d := newState(), &codec.Decoder{Rest: snapshot}
	if !d.More() {
		return s, nil
	}
	s.tenures, s.versions = d.Number(), versions{d.Number(), d.Number()}
	for i := range s.generations {
		s.generations[i] = d.Number()
	}
	for range d.Count() {
		id := d.Number()
		s.nodes[id] = &node{d.Number(), versions{d.Number(), d.Number()}, d.Number()}
	}
	for range d.Count() {
		if s.objects == nil {
			s.objects = map[string][]byte{}
		}
		key := d.Text()
		s.objects[key] = d.Field()
	}
	for range d.Count() {
		s.add(d.Number(), decodeSubscription(d))
	}
	for range d.Count() {
		clientID, restored := d.Text(), &session{owner: d.Number(), host: d.Number(), tenure: d.Number(), record: d.Field()}
		s.addSession(clientID, restored)
		for range d.Count() {
			s.addShare(restored, Share{d.Text(), d.Number(), d.Field()})
		}
	}
	return s, d.Err
}

func decodeSubscription(d *codec.Decoder) *subscription {
	sub := &subscription{
		traits: engine.Traits(d.Number()), home: d.Number(), tenure: d.Number(), idleSince: int64(d.Number()),
		ended: d.Flag(), movable: d.Flag(), name: d.Text(), session: d.Text(), definition: d.Field(),
	}
	for range d.Count() {
		if sub.attendance == nil {
			sub.attendance = map[uint64]engine.Attendance{}
		}
		id := d.Number()
		sub.attendance[id] = engine.Attendance(d.Number())
	}
	return sub
}
