package wire

// A Transfer carries a message or a part of one. The first of a delivery must
// have a DeliveryID, a DeliveryTag and a MessageFormat.
type Transfer struct {
	Handle             uint32
	DeliveryID         Optional[uint32]
	DeliveryTag        []byte
	MessageFormat      Optional[uint32]
	Settled            bool // of the delivery, if true on any of its transfers
	More               bool
	ReceiverSettleMode Optional[ReceiverSettleMode]
	Resume             bool
	Aborted            bool
	Batchable          bool
	State              State
	Payload            []byte
}

// Decode fills t from a frame.
func (t *Transfer) Decode(f Frame) *Error {
	if t.decodePlain(f.Body()) {
		return nil
	}
	return t.decodeAny(f.Body())
}

func (t *Transfer) decodeAny(body []byte) *Error {
	var r reader
	t.Payload = r.open(body, KindTransfer)
	t.Handle = r.mandatoryUint("handle")
	t.DeliveryID = r.uint("delivery-id")
	t.DeliveryTag = r.id("delivery-tag")
	t.MessageFormat = r.uint("message-format")
	t.Settled = r.flag("settled")
	t.More = r.flag("more")
	mode := r.choice("rcv-settle-mode", uint8(SettleSecond))
	t.ReceiverSettleMode = Optional[ReceiverSettleMode]{ReceiverSettleMode(mode.Value), mode.Set}
	r.state(&t.State, "state")
	t.Resume = r.flag("resume")
	t.Aborted = r.flag("aborted")
	t.Batchable = r.flag("batchable")
	return r.finish()
}

// Append appends the frame, with all of the payload.
func (t *Transfer) Append(dst []byte, channel uint16) []byte {
	return append(t.AppendHead(dst, channel, len(t.Payload)), t.Payload...)
}

// AppendHead appends the frame up to a payload of that size, which must follow.
// It ignores t.Payload, so that a payload can be put together from pieces.
func (t *Transfer) AppendHead(dst []byte, channel uint16, payloadSize int) []byte {
	dst, w := beginFrame(dst, KindTransfer, channel)
	dst = w.add(AppendUint(dst, t.Handle))
	dst = w.add(appendOptional(dst, t.DeliveryID, AppendUint))
	dst = w.add(appendBytes(dst, codeBinary8, t.DeliveryTag))
	dst = w.add(appendOptional(dst, t.MessageFormat, AppendUint))
	dst = w.add(appendFlag(dst, t.Settled))
	dst = w.add(appendFlag(dst, t.More))
	if mode := t.ReceiverSettleMode; mode.Set || t.State.Kind != KindNone || t.State.TxnID != nil || t.Resume || t.Aborted || t.Batchable {
		dst = w.add(appendOptional(dst, Optional[uint8]{uint8(mode.Value), mode.Set}, AppendUbyte))
		dst = w.add(t.State.Append(dst))
		dst = w.add(appendFlag(dst, t.Resume))
		dst = w.add(appendFlag(dst, t.Aborted))
		dst = w.add(appendFlag(dst, t.Batchable))
	}
	return w.endFrame(dst, payloadSize)
}

// AppendPart is AppendHead for a message that may not fit in a frame of limit
// bytes. Of the remaining bytes of the message, n must follow. It sets t.More
// to whether any are then left. The limit must exceed the size of the head.
func (t *Transfer) AppendPart(dst []byte, channel uint16, remaining, limit int) (out []byte, n int) {
	t.More = false
	if out = t.AppendHead(dst, channel, remaining); len(out)-len(dst)+remaining <= limit {
		return out, remaining
	}
	t.More = true
	out = t.AppendHead(out[:len(dst)], channel, 0)
	n = limit - (len(out) - len(dst))
	return t.AppendHead(out[:len(dst)], channel, n), n
}

// A Disposition gives the state of a range of deliveries.
type Disposition struct {
	Role      Role
	First     uint32
	Last      Optional[uint32] // First, if absent
	Settled   bool
	Batchable bool
	State     State
}

// Decode fills d from a frame.
func (d *Disposition) Decode(f Frame) *Error {
	if d.decodePlain(f.Body()) {
		return nil
	}
	return d.decodeAny(f.Body())
}

func (d *Disposition) decodeAny(body []byte) *Error {
	var r reader
	r.openValue(body, KindDisposition)
	d.Role = r.role()
	d.First = r.mandatoryUint("first")
	d.Last = r.uint("last")
	d.Settled = r.flag("settled")
	r.state(&d.State, "state")
	d.Batchable = r.flag("batchable")
	return r.finish()
}

// Append appends the frame.
func (d *Disposition) Append(dst []byte, channel uint16) []byte {
	dst, w := beginFrame(dst, KindDisposition, channel)
	dst = w.add(AppendBool(dst, bool(d.Role)))
	dst = w.add(AppendUint(dst, d.First))
	dst = w.add(appendOptional(dst, d.Last, AppendUint))
	dst = w.add(appendFlag(dst, d.Settled))
	dst = w.add(d.State.Append(dst))
	dst = w.add(appendFlag(dst, d.Batchable))
	return w.endFrame(dst, 0)
}

// A Flow gives the windows of a session and, if it has a Handle, the credit of
// a link.
type Flow struct {
	NextIncomingID Optional[uint32]
	IncomingWindow uint32
	NextOutgoingID uint32
	OutgoingWindow uint32
	Handle         Optional[uint32]
	DeliveryCount  Optional[uint32]
	LinkCredit     Optional[uint32]
	Available      Optional[uint32]
	Drain          bool
	Echo           bool
	Properties     Map
}

// Decode fills fl from a frame.
func (fl *Flow) Decode(f Frame) *Error {
	var r reader
	r.openValue(f.Body(), KindFlow)
	fl.NextIncomingID = r.uint("next-incoming-id")
	fl.IncomingWindow = r.mandatoryUint("incoming-window")
	fl.NextOutgoingID = r.mandatoryUint("next-outgoing-id")
	fl.OutgoingWindow = r.mandatoryUint("outgoing-window")
	fl.Handle = r.uint("handle")
	fl.DeliveryCount = r.uint("delivery-count")
	fl.LinkCredit = r.uint("link-credit")
	fl.Available = r.uint("available")
	fl.Drain = r.flag("drain")
	fl.Echo = r.flag("echo")
	fl.Properties = r.mapping("properties")
	return r.finish()
}

// Append appends the frame.
func (fl *Flow) Append(dst []byte, channel uint16) []byte {
	dst, w := beginFrame(dst, KindFlow, channel)
	dst = w.add(appendOptional(dst, fl.NextIncomingID, AppendUint))
	dst = w.add(AppendUint(dst, fl.IncomingWindow))
	dst = w.add(AppendUint(dst, fl.NextOutgoingID))
	dst = w.add(AppendUint(dst, fl.OutgoingWindow))
	dst = w.add(appendOptional(dst, fl.Handle, AppendUint))
	dst = w.add(appendOptional(dst, fl.DeliveryCount, AppendUint))
	dst = w.add(appendOptional(dst, fl.LinkCredit, AppendUint))
	dst = w.add(appendOptional(dst, fl.Available, AppendUint))
	dst = w.add(appendFlag(dst, fl.Drain))
	dst = w.add(appendFlag(dst, fl.Echo))
	dst = w.add(AppendValue(dst, fl.Properties))
	return w.endFrame(dst, 0)
}
