package engine

// A Format says which protocol's encoding a message is in. The
// values are stored, and never change.
type Format uint8

const (
	// FormatMQTT has MQTT 5 properties and a plain payload.
	FormatMQTT Format = iota
	// FormatAMQP has the header and annotations of an AMQP 1.0 message as
	// Properties, and the rest of it as Payload.
	FormatAMQP
)

// A Message is what a publisher sent. It only borrows its slices: the engine
// copies what it must keep, and what it passes out dies with the call.
type Message struct {
	Topic      []byte
	Properties []byte
	Payload    []byte
	ExpiresAt  int64 // Unix milliseconds, or 0 for never
	NotBefore  int64 // Unix milliseconds until which it is not delivered, or 0
	QoS        uint8
	Retain     bool
	Format     Format
	// Delivery and Notify are as the publisher states them, until Loop.Complete.
	Delivery Spread
	Notify   Choice

	notice bool
	// In a cluster: the slot of the peer that was chosen for Any or is home to
	// its keyed groups, and whether it is the latter.
	target  uint8
	forHome bool
	origin  uint32 // a hash of the publisher's client ID
	joins   uint64 // for All: Engine.joins when it was published
	serial  uint64
	stamp   uint64 // in a cluster, orders the retained messages of a topic
	sender  []byte
	pooled  ref // the memory that it is a view of, if that is the engine's
}

// IsNotice reports whether the engine made m, to tell of a failure.
func (m *Message) IsNotice() bool { return m.notice }

// Sender is, for a notice, the identity that Loop.Complete was given for the
// message that failed. It may be empty.
func (m *Message) Sender() []byte { return m.sender }

// Serial is not 0 if a Remote may be given m more than once, and is then the
// same each time. No other message that this engine sends has it.
func (m *Message) Serial() uint64 { return m.serial }

func (m *Message) addressed() bool { return m.serial != 0 || m.target != 0 }

// unaddress drops what has meaning only on this node, and for one routing.
func (m *Message) unaddress() { m.serial, m.target, m.forHome = 0, 0, false }

func (m *Message) hasOptions() bool {
	return m.Delivery != 0 || m.Notify == Yes || m.notice || m.sender != nil || m.addressed() || m.stamp != 0
}

func (m *Message) marks() (marks entryMarks) {
	if m.Notify == Yes {
		marks |= markNotify
	}
	if m.Delivery == Any {
		marks |= markMovable
	}
	return marks
}

// Marks are what Journal.Append takes for m.
func (m *Message) Marks() uint8 { return uint8(m.marks()) }

func (m *Message) size() int { return len(m.Topic) + len(m.Properties) + len(m.Payload) }
