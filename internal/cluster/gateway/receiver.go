package gateway

import (
	"math"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/cluster/link"
)

// A receiver makes the calls that the other side's sender wrote.
type receiver struct {
	peer    engine.Remote
	recent  recent
	message engine.Message // scratch
}

func (in *receiver) receive(channel link.Channel, batch []byte) error {
	for r := (reader{rest: batch}); len(r.rest) > 0; {
		k := kind(r.upTo(uint64(kindEvict)))
		if channel == link.Data {
			in.data(k, &r)
		} else {
			in.control(k, &r)
		}
		if r.failed {
			return errMalformed
		}
	}
	return nil
}

func (in *receiver) data(k kind, r *reader) {
	switch k {
	case kindForward:
		reach := engine.Reach(r.upTo(uint64(engine.ReachOwn | engine.ReachKeyed)))
		if in.readMessage(r) {
			in.peer.Forward(&in.message, reach)
		}
	case kindLend:
		l := engine.Lending{Member: r.uint64(), Epoch: r.uint32(), Token: r.uint32(), Failures: uint16(r.upTo(math.MaxUint16)), Stored: r.uint64()}
		share := r.upTo(3)
		l.Copy, l.Last = share&1 != 0, share&2 != 0
		if in.readMessage(r) {
			in.peer.Lend(l, &in.message)
		}
	case kindDrained:
		if token := r.uint64(); !r.failed {
			in.peer.Drained(token)
		}
	case kindForget:
		in.recent = recent{}
	default:
		r.failed = true
	}
}

func (in *receiver) readMessage(r *reader) bool {
	var data []byte
	switch n := r.uint64(); n & (1<<formBits - 1) {
	case formPlain:
		data = r.bytes(n >> formBits)
	case formRemembered:
		data = r.bytes(n >> formBits)
		place := in.recent.add(len(data), dropLarge)
		place.data = append(place.data[:0], data...)
	case formRepeat:
		data = in.recent.back(n >> formBits)
	}
	m := &in.message
	r.failed = r.failed || m.Decode(data) != nil || len(m.Topic) == 0 || m.QoS > 2 || m.Format > engine.FormatAMQP
	return !r.failed
}

// dropLarge keeps the small buffers for use again.
func dropLarge(old *remembered) {
	if cap(old.data) > recentBytesMax/recentMax {
		old.data = nil
	}
}

func (in *receiver) control(k kind, r *reader) {
	if k == kindAdvertise {
		if a := r.advert(); !r.failed {
			in.peer.Advertise(a)
		}
		return
	}
	switch n := r.uint64(); {
	case r.failed:
	case k == kindSettle:
		outcome := engine.Outcome(r.upTo(uint64(engine.Expired)))
		if r.failed = r.failed || n > math.MaxUint32; !r.failed {
			in.peer.Settle(uint32(n), outcome)
		}
	case k == kindWithdraw:
		in.peer.Withdraw(n)
	case k == kindMark:
		in.peer.Mark(n)
	case k == kindConfirm:
		in.peer.Confirm(n)
	case k == kindWaiting:
		in.peer.Waiting(n)
	case k == kindDrain:
		if token := r.uint64(); !r.failed {
			in.peer.Drain(n, token)
		}
	case k == kindEvict:
		in.peer.Evict(n)
	default:
		r.failed = true
	}
}
