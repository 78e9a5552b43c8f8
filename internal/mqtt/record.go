package mqtt

import "github.com/rotamq/rota/engine"

// A record is a stored session, decoded. Its will borrows the stored bytes.
type record struct {
	flags          byte
	expiry         uint32
	leftAt         int64
	clientID, user string
	will           []byte // if the flags say so
}

func decodeRecord(stored []byte) (record, error) {
	const fixedSize = 15
	if len(stored) < fixedSize || stored[0]&recordUnknown != 0 {
		return record{}, errRecord
	}
	idEnd := fixedSize + int(little.Uint16(stored[13:]))
	if len(stored) < idEnd {
		return record{}, errRecord
	}
	user, will, ok := cutField(stored[idEnd:])
	if !ok {
		return record{}, errRecord
	}
	return record{
		flags: stored[0], expiry: little.Uint32(stored[1:]), leftAt: int64(little.Uint64(stored[5:])),
		clientID: string(stored[fixedSize:idEnd]), user: string(user), will: will,
	}, nil
}

// decodeShare reads what saveSubscription wrote.
func decodeShare(stored []byte) (queue uint64, _ engine.MemberOptions, ok bool) {
	const size = 13
	if len(stored) != size || stored[0] >= 2*subscriptionNoLocal {
		return 0, engine.MemberOptions{}, false
	}
	options := engine.MemberOptions{MaxQoS: stored[0] & 3, NoLocal: stored[0]&subscriptionNoLocal != 0, Tag: little.Uint32(stored[9:])}
	return little.Uint64(stored[1:]), options, true
}

// willDue reports that the session has a will whose delay has passed, or will have once its host finds the client gone.
func (r record) willDue(now int64) bool {
	if r.flags&recordWill == 0 || len(r.will) < 4 {
		return false
	}
	delay := int64(min(little.Uint32(r.will), r.expiry)) * 1000
	return delay == 0 || r.leftAt != 0 && r.leftAt+delay <= now
}
