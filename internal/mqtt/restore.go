package mqtt

import (
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/mqtt/packet"
)

var errRecord = errors.New("stored record is malformed")

// A Restorer rebuilds the sessions from the store, before any loop runs. It
// takes the objects, then the holds, and ends with Finish.
type Restorer struct {
	server        *Server
	engine        *engine.Restorer
	sessions      map[uint64]*session
	ended         map[uint64]*session // those that still owe notices
	subscriptions []storedSubscription
}

type storedSubscription struct {
	session, queue uint64
	filter         string
	options        engine.MemberOptions
}

// NewRestorer takes the engine's restorer once that has the queues.
func (s *Server) NewRestorer(e *engine.Restorer) *Restorer {
	return &Restorer{server: s, engine: e, sessions: make(map[uint64]*session), ended: make(map[uint64]*session)}
}

// Object restores a session or one of its subscriptions.
func (r *Restorer) Object(key, value []byte) error {
	if isSessionKey(key) {
		if err := r.session(binary.BigEndian.Uint64(key[1:]), value); err != nil {
			return fmt.Errorf("session %q: %w", key, err)
		}
		return nil
	}
	queue, options, ok := decodeShare(value)
	if !ok || !isSubscriptionKey(key) {
		return fmt.Errorf("object %q: %w", key, errRecord)
	}
	r.subscriptions = append(r.subscriptions, storedSubscription{
		session: binary.BigEndian.Uint64(key[1:]), queue: queue, filter: string(key[keyIDEnd:]), options: options,
	})
	return nil
}

func (r *Restorer) session(id uint64, value []byte) error {
	stored, err := decodeRecord(value)
	if err != nil {
		return err
	}
	h := r.server.hubs[r.server.engine.LoopFor(stored.clientID)]
	// Only a repair that lost a deletion leaves two; IDs rise, so the newer wins.
	if other := h.sessions[stored.clientID]; other != nil {
		h.journal.Delete(h.sessionKey(min(id, other.id)))
		if other.id > id {
			return nil
		}
		delete(r.sessions, other.id)
	}
	s := h.newSession(stored.clientID)
	r.sessions[id] = s
	return s.restore(id, stored)
}

// restore fails only for the will.
func (s *session) restore(id uint64, stored record) error {
	s.setOwner(stored.user)
	s.id, s.persistent = id, stored.flags&recordPersistent != 0
	s.expiry, s.leftAt = s.hub.capExpiry(stored.expiry), stored.leftAt
	if stored.flags&recordWill == 0 {
		return nil
	}
	return s.restoreWill(stored.will, stored.flags&recordWillExpires != 0)
}

func (s *session) restoreWill(stored []byte, expires bool) error {
	const fixedSize = 8
	var m engine.Message
	storedIdentity, message, ok := cutField(stored[min(fixedSize, len(stored)):])
	if !ok || m.Decode(message) != nil || len(m.Topic) == 0 {
		return errRecord
	}
	identity, err := s.hub.options.Gate.RestoreIdentity(storedIdentity)
	if err != nil {
		return err
	}
	w := &will{delay: little.Uint32(stored), rights: identity.Rights(s.clientID), Publish: packet.Publish{
		Topic: m.Topic, Properties: m.Properties, Payload: m.Payload, QoS: m.QoS, Retain: m.Retain,
		Expiry: little.Uint32(stored[4:]), Expires: expires,
	}}
	w.detach()
	s.setWill(w)
	return nil
}

// Hold restores a packet ID in flight.
func (r *Restorer) Hold(owner uint64, slot uint32, note uint64, size int) {
	s := r.sessions[owner]
	if s == nil && note&noteNotifies != 0 {
		if s = r.ended[owner]; s == nil {
			s = r.server.hubs[0].blankSession("")
			s.id, r.ended[owner] = owner, s
		}
	}
	if s == nil {
		r.server.hubs[0].journal.Release(owner, slot)
		return
	}
	s.restoreHold(slot, note, size)
}

func (s *session) restoreHold(slot uint32, note uint64, size int) {
	if slot&inboundSlot == 0 {
		s.flights.restore(flightOf(uint16(slot), note, size))
		s.consumer.Grant(-1)
		return
	}
	if s.unreleased == nil {
		s.unreleased = make(map[uint16]bool)
	}
	s.unreleased[uint16(slot)] = true
}

// Finish gives the sessions their subscriptions; Hub.StartClocks must follow.
// After a repair it keeps the subscriptions whose sessions are gone, and
// reports whether some still wait for a member.
func (r *Restorer) Finish(repaired bool) (orphans bool) {
	for _, stored := range r.subscriptions {
		var member *engine.Member
		s := r.sessions[stored.session]
		if s != nil {
			member = r.engine.Member(&s.consumer, stored.queue, stored.options)
		}
		if member == nil {
			h := r.server.hubs[0]
			h.journal.Delete(h.subscriptionKey(stored.session, stored.filter))
			continue
		}
		s.subscriptions.add(stored.filter, member)
	}
	orphans = repaired && r.engine.KeepOrphans(r.adopt) > 0
	r.engine.Finish()
	for _, s := range r.ended {
		s.groundFlights(true)
	}
	return orphans
}

// StartClocks publishes the restored wills and ends the restored sessions that are due, before any
// client comes. For those that were connected when the broker died, the clocks start now.
func (h *Hub) StartClocks() {
	for _, s := range h.sessions {
		if s.conn == nil {
			s.startClocks()
		}
	}
}

func (s *session) startClocks() {
	if s.leftAt == 0 {
		s.goOffline()
		return
	}
	s.chargeTables(len(s.flights.slots) + len(s.unreleased))
	s.Fire()
}

// adopt gives an unshared subscription back to its client. Its options are not
// known, so it has QoS 1 until the client subscribes again.
func (r *Restorer) adopt(queue uint64, key engine.Key) {
	h := r.server.hubs[r.server.engine.LoopFor(key.Owner)]
	s := h.sessions[key.Owner]
	if s == nil {
		s = h.newSession(key.Owner)
		s.id, s.persistent, s.expiry = h.store.NewID(), true, h.capExpiry(neverExpires)
		r.sessions[s.id] = s
	}
	if s.persistent && s.subscriptions.find(key.Name) == nil {
		member := r.engine.Member(&s.consumer, queue, engine.MemberOptions{MaxQoS: 1})
		s.subscriptions.add(key.Name, member)
		s.saveSubscription(key.Name, member)
	}
}
