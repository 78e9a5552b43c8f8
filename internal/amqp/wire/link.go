package wire

// A Role is the part that the sender of a frame plays on a link.
type Role bool

// The roles.
const (
	Sender   Role = false
	Receiver Role = true
)

// A SenderSettleMode says whether a link's transfers are sent settled.
type SenderSettleMode uint8

// The modes of a sender. An attach that names none means SendMixed.
const (
	SendUnsettled SenderSettleMode = iota
	SendSettled
	SendMixed
)

// A ReceiverSettleMode says whether a receiver waits for the sender to settle.
type ReceiverSettleMode uint8

// The modes of a receiver.
const (
	SettleFirst ReceiverSettleMode = iota
	SettleSecond
)

// An Attach starts a link.
type Attach struct {
	Name                 []byte
	Handle               uint32
	Role                 Role
	SenderSettleMode     SenderSettleMode
	ReceiverSettleMode   ReceiverSettleMode
	Source               *Source
	Target               *Target
	Coordinator          *Coordinator // in place of Target
	Unsettled            Map
	IncompleteUnsettled  bool
	InitialDeliveryCount Optional[uint32] // a Sender must set it
	MaxMessageSize       uint64           // 0 for no limit
	OfferedCapabilities  Symbols
	DesiredCapabilities  Symbols
	Properties           Map
}

// Decode fills a from a frame.
func (a *Attach) Decode(f Frame) *Error {
	var r reader
	r.openValue(f.Body(), KindAttach)
	a.Name = r.present(r.bytes("name", TypeString), "name")
	a.Handle = r.mandatoryUint("handle")
	a.Role = r.role()
	a.SenderSettleMode = SenderSettleMode(r.choice("snd-settle-mode", uint8(SendMixed)).Or(uint8(SendMixed)))
	a.ReceiverSettleMode = ReceiverSettleMode(r.choice("rcv-settle-mode", uint8(SettleSecond)).Value)
	a.Source, a.Target, a.Coordinator = nil, nil, nil
	if source := r.checked("source"); source != nil {
		a.Source = new(Source)
		r.adopt(a.Source.Decode(source), "source")
	}
	target := r.checked("target")
	if kind, _ := target.Described(); kind == KindCoordinator {
		a.Coordinator = new(Coordinator)
		r.adopt(a.Coordinator.Decode(target), "target")
	} else if target != nil {
		a.Target = new(Target)
		r.adopt(a.Target.Decode(target), "target")
	}
	a.Unsettled = r.mapping("unsettled")
	a.IncompleteUnsettled = r.flag("incomplete-unsettled")
	a.InitialDeliveryCount = r.uint("initial-delivery-count")
	a.MaxMessageSize = r.ulong("max-message-size").Value
	a.OfferedCapabilities = r.symbols("offered-capabilities")
	a.DesiredCapabilities = r.symbols("desired-capabilities")
	a.Properties = r.mapping("properties")
	return r.finish()
}

// Append appends the frame.
func (a *Attach) Append(dst []byte, channel uint16) []byte {
	dst, w := beginFrame(dst, KindAttach, channel)
	dst = w.add(AppendString(dst, a.Name))
	dst = w.add(AppendUint(dst, a.Handle))
	dst = w.add(AppendBool(dst, bool(a.Role)))
	dst = w.add(AppendUbyte(dst, uint8(a.SenderSettleMode)))
	dst = w.add(AppendUbyte(dst, uint8(a.ReceiverSettleMode)))
	dst = w.add(a.Source.Append(dst))
	if a.Coordinator != nil {
		dst = w.add(a.Coordinator.Append(dst))
	} else {
		dst = w.add(a.Target.Append(dst))
	}
	dst = w.add(AppendValue(dst, a.Unsettled))
	dst = w.add(appendFlag(dst, a.IncompleteUnsettled))
	dst = w.add(appendOptional(dst, a.InitialDeliveryCount, AppendUint))
	dst = w.add(appendOptional(dst, Optional[uint64]{a.MaxMessageSize, a.MaxMessageSize != 0}, AppendUlong))
	dst = w.add(AppendValue(dst, a.OfferedCapabilities))
	dst = w.add(AppendValue(dst, a.DesiredCapabilities))
	dst = w.add(AppendValue(dst, a.Properties))
	return w.endFrame(dst, 0)
}

// A Detach ends a link.
type Detach struct {
	Handle uint32
	Closed bool
	Error  *Error
}

// Decode fills d from a frame.
func (d *Detach) Decode(f Frame) *Error {
	var r reader
	r.openValue(f.Body(), KindDetach)
	d.Handle = r.mandatoryUint("handle")
	d.Closed = r.flag("closed")
	d.Error = r.encodedError().Decode()
	return r.finish()
}

// Append appends the frame.
func (d *Detach) Append(dst []byte, channel uint16) []byte {
	dst, w := beginFrame(dst, KindDetach, channel)
	dst = w.add(AppendUint(dst, d.Handle))
	dst = w.add(appendFlag(dst, d.Closed))
	dst = w.add(d.Error.Append(dst))
	return w.endFrame(dst, 0)
}
