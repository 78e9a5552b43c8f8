package mqtt

import (
	"encoding/binary"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/mqtt/packet"
)

// What sessions keep in the store, or without the keys in the catalog; the package comment gives the layouts.
const (
	sessionPrefix      = 's' // then the session's ID
	subscriptionPrefix = 'u' // then the session's ID and the filter
	keyIDEnd           = 9

	// A hold's slot is a packet ID: the broker's, or with this bit the client's.
	inboundSlot = 1 << 16

	recordPersistent  = 1 << 0
	recordWill        = 1 << 1
	recordWillExpires = 1 << 2
	recordUnknown     = 0xff &^ (recordPersistent | recordWill | recordWillExpires)

	subscriptionNoLocal = 1 << 2 // above the QoS

	noteNotifies = 1 << 29 // above the tag
)

var little = binary.LittleEndian

func (h *Hub) sessionKey(id uint64) []byte {
	h.key = binary.BigEndian.AppendUint64(append(h.key[:0], sessionPrefix), id)
	return h.key
}

func (h *Hub) subscriptionKey(id uint64, filter string) []byte {
	h.key = append(binary.BigEndian.AppendUint64(append(h.key[:0], subscriptionPrefix), id), filter...)
	return h.key
}

func isSessionKey(key []byte) bool { return len(key) == keyIDEnd && key[0] == sessionPrefix }

func isSubscriptionKey(key []byte) bool { return len(key) > keyIDEnd && key[0] == subscriptionPrefix }

func appendField[T string | []byte](dst []byte, field T) []byte {
	return append(little.AppendUint32(dst, uint32(len(field))), field...)
}

func cutField(data []byte) (field, rest []byte, ok bool) {
	if len(data) < 4 || uint64(little.Uint32(data)) > uint64(len(data)-4) {
		return nil, nil, false
	}
	end := 4 + int(little.Uint32(data))
	return data[4:end], data[end:], true
}

// saveNew gives the session its ID.
func (s *session) saveNew() {
	if s.hub.host != nil {
		s.enterCatalog()
		return
	}
	s.id = s.hub.store.NewID()
	s.save()
}

// save journals the session and its will, if the store has them.
func (s *session) save() {
	if s.id == 0 {
		return
	}
	h := s.hub
	record := append(h.record[:0], 0)
	if s.persistent {
		record[0] |= recordPersistent
	}
	record = little.AppendUint64(little.AppendUint32(record, s.expiry), uint64(s.leftAt))
	record = append(little.AppendUint16(record, uint16(len(s.clientID))), s.clientID...)
	record = appendField(record, s.user)
	var payload []byte
	if w := s.will; w != nil && !w.claimed {
		record[0] |= w.flags()
		record, payload = w.appendHead(record), w.Payload
	}
	if h.record = record; h.host != nil {
		h.loop.AwaitCatalog(h.options.Catalog.SaveSession(s.clientID, s.id, append(record, payload...)))
		return
	}
	h.journal.Put(h.sessionKey(s.id), record, payload)
}

func (s *session) erase() {
	switch h := s.hub; {
	case s.id == 0:
	case h.host != nil:
		s.leaveCatalog()
	default:
		h.journal.Delete(h.sessionKey(s.id))
		h.journal.Ticket() // nobody waits, but a power cut should not bring it back
	}
}

func (w *will) flags() byte {
	if w.Expires {
		return recordWill | recordWillExpires
	}
	return recordWill
}

// appendHead appends the will's stored form up to its payload.
func (w *will) appendHead(dst []byte) []byte {
	dst = little.AppendUint32(little.AppendUint32(dst, w.delay), w.Expiry)
	m := engine.Message{Topic: w.Topic, Properties: w.Properties, QoS: w.QoS, Retain: w.Retain}
	return m.AppendHead(appendField(dst, w.rights.Append(nil)))
}

func (s *session) saveSubscription(filter string, member *engine.Member) {
	if !s.persistent {
		return
	}
	h, options := s.hub, member.Options()
	flags := options.MaxQoS
	if options.NoLocal {
		flags |= subscriptionNoLocal
	}
	h.record = little.AppendUint32(little.AppendUint64(append(h.record[:0], flags), member.Queue()), options.Tag)
	if h.host != nil {
		h.loop.AwaitCatalog(h.options.Catalog.SaveShare(s.clientID, filter, member.Queue(), h.record))
		return
	}
	h.journal.Put(h.subscriptionKey(s.id, filter), h.record, nil)
}

func (s *session) eraseSubscription(filter string) {
	switch h := s.hub; {
	case !s.persistent:
	case h.host != nil:
		h.loop.AwaitCatalog(h.options.Catalog.DeleteShare(s.clientID, filter))
	default:
		h.journal.Delete(h.subscriptionKey(s.id, filter))
	}
}

// note packs what it takes to send a flight again into a hold's note.
func (f *flight) note() uint64 {
	note := uint64(f.sequence)<<32 | uint64(f.awaits-packet.TypePuback)<<30 | uint64(f.tag)
	if f.notifies {
		note |= noteNotifies
	}
	return note
}

func sequenceOf(note uint64) uint32 { return uint32(note >> 32) }

func flightOf(packetID uint16, note uint64, size int) flight {
	return flight{
		sequence: sequenceOf(note),
		awaits:   packet.TypePuback + packet.Type(note>>30&3),
		tag:      tag(note & (noteNotifies - 1)),
		packetID: packetID,
		size:     int32(size),
		taken:    true,
		notifies: note&noteNotifies != 0,
	}
}
