package catalog

import "github.com/rotamq/rota/engine"

func (s *state) encode() []byte {
	e := make(encoder, 0, s.bytes/2)
	e.numbers(s.tenures, s.versions.subscriptions, s.versions.objects)
	e.numbers(s.generations[:]...)
	e.numbers(uint64(len(s.nodes)))
	for id, n := range s.nodes {
		e.numbers(id, n.epoch, n.seen.subscriptions, n.seen.objects, n.objectsToken)
	}
	e.numbers(uint64(len(s.objects)))
	for key, value := range s.objects {
		e.text(key)
		e.field(value)
	}
	e.numbers(uint64(len(s.subscriptions)))
	for queue, sub := range s.subscriptions {
		e.numbers(queue, uint64(sub.traits), sub.home, sub.tenure, uint64(sub.idleSince), bit(sub.ended), bit(sub.movable))
		e.text(sub.name)
		e.text(sub.session)
		e.field(sub.definition)
		e.numbers(uint64(len(sub.attendance)))
		for id, here := range sub.attendance {
			e.numbers(id, uint64(here))
		}
	}
	e.numbers(uint64(len(s.sessions)))
	for clientID, session := range s.sessions {
		e.text(clientID)
		e.numbers(session.owner, session.host, session.tenure)
		e.field(session.record)
		e.numbers(uint64(len(session.shares)))
		for _, share := range session.shares {
			e.share(share)
		}
	}
	return e
}

// decodeState takes an empty snapshot for a new cluster's.
func decodeState(snapshot []byte) (state, error) {
	s, d := newState(), &decoder{rest: snapshot}
	if !d.more() {
		return s, nil
	}
	s.tenures, s.versions = d.number(), versions{d.number(), d.number()}
	for i := range s.generations {
		s.generations[i] = d.number()
	}
	for range d.count() {
		id := d.number()
		s.nodes[id] = &node{d.number(), versions{d.number(), d.number()}, d.number()}
	}
	for range d.count() {
		if s.objects == nil {
			s.objects = map[string][]byte{}
		}
		key := d.text()
		s.objects[key] = d.field()
	}
	for range d.count() {
		s.add(d.number(), d.subscription())
	}
	for range d.count() {
		clientID, restored := d.text(), &session{owner: d.number(), host: d.number(), tenure: d.number(), record: d.field()}
		s.addSession(clientID, restored)
		for range d.count() {
			s.addShare(restored, Share{d.text(), d.number(), d.field()})
		}
	}
	return s, d.err
}

func (d *decoder) subscription() *subscription {
	sub := &subscription{
		traits: engine.Traits(d.number()), home: d.number(), tenure: d.number(), idleSince: int64(d.number()),
		ended: d.flag(), movable: d.flag(), name: d.text(), session: d.text(), definition: d.field(),
	}
	for range d.count() {
		if sub.attendance == nil {
			sub.attendance = map[uint64]engine.Attendance{}
		}
		id := d.number()
		sub.attendance[id] = engine.Attendance(d.number())
	}
	return sub
}
