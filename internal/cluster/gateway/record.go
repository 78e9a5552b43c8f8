package gateway

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/rotamq/rota/engine"
)

// A batch is a run of records, each a kind and its fields as varints. A field
// that is added in a later version of the link goes in a new kind of record.
type kind uint8

const (
	// On the data channel.
	kindForward kind = iota + 1 // reach, message
	kindLend                    // member, epoch, token, failures, stored ID, copy (bit 0) and last (1), message
	kindDrained                 // token
	kindForget                  // no message before this one will be repeated

	// On the control channel.
	kindAdvertise
	kindWithdraw
	kindMark
	kindConfirm
	kindSettle
	kindWaiting
	kindDrain // member, token
	kindEvict
)

// A message is a number with one of these in its low bits. The rest is the
// length of the stored form that follows or, for a repeat, how far back it is.
const (
	formPlain = iota
	formRemembered
	formRepeat
	formBits = 2
)

var errMalformed = errors.New("a record from the node is malformed")

func appendRecord(dst []byte, k kind, numbers ...uint64) []byte {
	dst = append(dst, byte(k))
	for _, n := range numbers {
		dst = binary.AppendUvarint(dst, n)
	}
	return dst
}

func appendAdvert(dst []byte, a engine.Advert) []byte {
	t := a.Terms
	dst = appendRecord(dst, kindAdvertise, a.ID, uint64(a.Kind), uint64(a.QoSFilter),
		uint64(a.Count), uint64(a.MaxQoS), uint64(a.Window), uint64(a.Epoch), number(a.Full), number(a.Refuses), number(a.Stuck),
		uint64(t.IdleExpiry+1), uint64(t.MaxDeliveries+1), uint64(t.MaxMessages+1), uint64(t.Overflow), uint64(t.Dispatch), uint64(t.QoS),
		a.Queue, number(a.Browses))
	for _, text := range [...]string{a.Key.Owner, a.Key.Name, a.Filter, a.Selector, a.ClientID, a.MemberSelector} {
		dst = append(binary.AppendUvarint(dst, uint64(len(text))), text...)
	}
	return dst
}

func number(set bool) uint64 {
	if set {
		return 1
	}
	return 0
}

// A reader gives zeros once it has failed.
type reader struct {
	rest   []byte
	failed bool
}

func (r *reader) upTo(limit uint64) uint64 {
	value, n := binary.Uvarint(r.rest)
	if n <= 0 || value > limit {
		r.rest, r.failed = nil, true
		return 0
	}
	r.rest = r.rest[n:]
	return value
}

func (r *reader) uint64() uint64 { return r.upTo(math.MaxUint64) }
func (r *reader) uint32() uint32 { return uint32(r.upTo(math.MaxUint32)) }
func (r *reader) limit() int64   { return int64(r.upTo(math.MaxInt64)) - 1 }

func (r *reader) bytes(size uint64) []byte {
	if size > uint64(len(r.rest)) {
		r.rest, r.failed = nil, true
		return nil
	}
	data := r.rest[:size:size]
	r.rest = r.rest[size:]
	return data
}

func (r *reader) advert() engine.Advert {
	a := engine.Advert{
		ID: r.uint64(), Kind: engine.AdvertKind(r.upTo(uint64(engine.AdvertName))), QoSFilter: engine.QoSFilter(r.upTo(uint64(engine.AboveQoS0))),
		Count: r.uint32(), MaxQoS: uint8(r.upTo(2)), Window: r.uint32(), Epoch: r.uint32(),
		Full: r.upTo(1) == 1, Refuses: r.upTo(1) == 1, Stuck: r.upTo(1) == 1,
		Terms: engine.Terms{
			IdleExpiry: r.limit(), MaxDeliveries: r.limit(), MaxMessages: r.limit(), Overflow: engine.Overflow(r.upTo(uint64(engine.DiscardOld))),
			Dispatch: engine.Dispatch(r.upTo(uint64(engine.ByKey))), QoS: engine.QoSLimit(r.upTo(uint64(engine.AtMostQoS2))),
		},
		Queue: r.uint64(), Browses: r.upTo(1) == 1,
	}
	for _, text := range [...]*string{&a.Key.Owner, &a.Key.Name, &a.Filter, &a.Selector, &a.ClientID, &a.MemberSelector} {
		*text = string(r.bytes(r.uint64()))
	}
	return a
}
