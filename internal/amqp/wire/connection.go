package wire

import "math"

// DefaultMaxFrameSize is the limit of an Open that states none.
const DefaultMaxFrameSize = math.MaxUint32

// An Open starts a connection.
type Open struct {
	ContainerID         []byte
	Hostname            []byte
	MaxFrameSize        Optional[uint32]
	ChannelMax          Optional[uint16]
	IdleTimeoutMillis   uint32 // 0 for none
	OutgoingLocales     Symbols
	IncomingLocales     Symbols
	OfferedCapabilities Symbols
	DesiredCapabilities Symbols
	Properties          Map
}

// Decode fills o from a frame.
func (o *Open) Decode(f Frame) *Error {
	var r reader
	r.openValue(f.Body(), KindOpen)
	o.ContainerID = r.present(r.bytes("container-id", TypeString), "container-id")
	o.Hostname = r.bytes("hostname", TypeString)
	o.MaxFrameSize = r.uint("max-frame-size")
	o.ChannelMax = r.ushort("channel-max")
	o.IdleTimeoutMillis = r.uint("idle-time-out").Value
	o.OutgoingLocales = r.symbols("outgoing-locales")
	o.IncomingLocales = r.symbols("incoming-locales")
	o.OfferedCapabilities = r.symbols("offered-capabilities")
	o.DesiredCapabilities = r.symbols("desired-capabilities")
	o.Properties = r.mapping("properties")
	if size := o.MaxFrameSize.Or(DefaultMaxFrameSize); size < MinMaxFrameSize {
		r.fail(InvalidField, "has max-frame-size %d, below the minimum of %d", size, MinMaxFrameSize)
	}
	return r.finish()
}

// Append appends the frame.
func (o *Open) Append(dst []byte) []byte {
	dst, w := beginFrame(dst, KindOpen, 0)
	dst = w.add(AppendString(dst, o.ContainerID))
	dst = w.add(appendBytes(dst, codeString8, o.Hostname))
	dst = w.add(appendOptional(dst, o.MaxFrameSize, AppendUint))
	dst = w.add(appendOptional(dst, o.ChannelMax, AppendUshort))
	dst = w.add(appendNonzero(dst, o.IdleTimeoutMillis))
	dst = w.add(AppendValue(dst, o.OutgoingLocales))
	dst = w.add(AppendValue(dst, o.IncomingLocales))
	dst = w.add(AppendValue(dst, o.OfferedCapabilities))
	dst = w.add(AppendValue(dst, o.DesiredCapabilities))
	dst = w.add(AppendValue(dst, o.Properties))
	return w.endFrame(dst, 0)
}

// A Begin starts a session.
type Begin struct {
	RemoteChannel       Optional[uint16] // set in an answer
	NextOutgoingID      uint32
	IncomingWindow      uint32
	OutgoingWindow      uint32
	HandleMax           Optional[uint32]
	OfferedCapabilities Symbols
	DesiredCapabilities Symbols
	Properties          Map
}

// Decode fills b from a frame.
func (b *Begin) Decode(f Frame) *Error {
	var r reader
	r.openValue(f.Body(), KindBegin)
	b.RemoteChannel = r.ushort("remote-channel")
	b.NextOutgoingID = r.mandatoryUint("next-outgoing-id")
	b.IncomingWindow = r.mandatoryUint("incoming-window")
	b.OutgoingWindow = r.mandatoryUint("outgoing-window")
	b.HandleMax = r.uint("handle-max")
	b.OfferedCapabilities = r.symbols("offered-capabilities")
	b.DesiredCapabilities = r.symbols("desired-capabilities")
	b.Properties = r.mapping("properties")
	return r.finish()
}

// Append appends the frame.
func (b *Begin) Append(dst []byte, channel uint16) []byte {
	dst, w := beginFrame(dst, KindBegin, channel)
	dst = w.add(appendOptional(dst, b.RemoteChannel, AppendUshort))
	dst = w.add(AppendUint(dst, b.NextOutgoingID))
	dst = w.add(AppendUint(dst, b.IncomingWindow))
	dst = w.add(AppendUint(dst, b.OutgoingWindow))
	dst = w.add(appendOptional(dst, b.HandleMax, AppendUint))
	dst = w.add(AppendValue(dst, b.OfferedCapabilities))
	dst = w.add(AppendValue(dst, b.DesiredCapabilities))
	dst = w.add(AppendValue(dst, b.Properties))
	return w.endFrame(dst, 0)
}

// An End ends a session.
type End struct {
	Error *Error
}

// Decode fills e from a frame.
func (e *End) Decode(f Frame) *Error {
	var r reader
	r.openValue(f.Body(), KindEnd)
	e.Error = r.encodedError().Decode()
	return r.finish()
}

// Append appends the frame.
func (e *End) Append(dst []byte, channel uint16) []byte {
	dst, w := beginFrame(dst, KindEnd, channel)
	return w.endFrame(w.add(e.Error.Append(dst)), 0)
}

// A Close ends a connection.
type Close struct {
	Error *Error
}

// Decode fills c from a frame.
func (c *Close) Decode(f Frame) *Error {
	var r reader
	r.openValue(f.Body(), KindClose)
	c.Error = r.encodedError().Decode()
	return r.finish()
}

// Append appends the frame.
func (c *Close) Append(dst []byte) []byte {
	dst, w := beginFrame(dst, KindClose, 0)
	return w.endFrame(w.add(c.Error.Append(dst)), 0)
}
