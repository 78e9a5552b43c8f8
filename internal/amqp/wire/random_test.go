package wire

import (
	"math/rand/v2"
	"strings"
)

// A maker draws valid values, in the form in which decoders return them.
type maker struct{ *rand.Rand }

func newMaker(seed uint64) maker { return maker{rand.New(rand.NewPCG(seed, 1))} }

func (m maker) flag() bool { return m.IntN(2) == 0 }

// uint favours each width of encoding alike.
func (m maker) uint() uint32 { return m.Uint32() >> (8 * m.IntN(5)) }

func (m maker) text() []byte {
	return append([]byte{}, strings.Repeat(string(rune('a'+m.IntN(200))), []int{0, 1, 5, 5, 120, 256}[m.IntN(6)])...)
}

func (m maker) id() []byte { return append([]byte{}, strings.Repeat("\xfe", m.IntN(maxIDSize+1))...) }

// sometimes returns v or the zero value.
func sometimes[T any](m maker, v T) (zero T) {
	if m.flag() {
		return v
	}
	return zero
}

func (m maker) optionalText() []byte           { return sometimes(m, m.text()) }
func (m maker) optionalUint() Optional[uint32] { return sometimes(m, Some(m.uint())) }
func (m maker) value() Value                   { return golden(encodings[1+m.IntN(len(encodings)-1)].bytes) }

func (m maker) symbols() Symbols {
	return []Symbols{nil, AppendSymbol(nil, m.text()), MakeSymbols(string(m.text()), string(m.text()))}[m.IntN(3)]
}

func (m maker) mapping() Map {
	dst, mark := BeginMap(nil)
	for range m.IntN(3) {
		dst = AppendValue(AppendSymbol(dst, m.text()), m.value())
	}
	return sometimes(m, mark.End(dst))
}

func (m maker) error() *Error { return sometimes(m, &Error{NotFound, string(m.text()), m.mapping()}) }

func (m maker) outcome() State {
	return []State{
		{}, {Kind: KindAccepted}, {Kind: KindReleased}, Reject(m.error()), {Kind: KindDeclared, DeclaredID: m.id()},
		{Kind: KindModified, DeliveryFailed: m.flag(), UndeliverableHere: m.flag(), Annotations: m.mapping()},
	}[m.IntN(6)]
}

func (m maker) state() State {
	if m.IntN(8) == 0 {
		return State{Kind: KindReceived, SectionNumber: m.uint(), SectionOffset: m.Uint64()}
	}
	s := m.outcome()
	s.TxnID = sometimes(m, m.id())
	return s
}

func (m maker) terminus() Terminus {
	return Terminus{m.optionalText(), Durability(m.IntN(3)), ExpiryPolicy(m.IntN(4)), m.uint(), m.flag(), m.mapping(), m.symbols()}
}

func (m maker) attach() *Attach {
	a := &Attach{
		m.text(), m.uint(), Role(m.flag()), SenderSettleMode(m.IntN(3)), ReceiverSettleMode(m.IntN(2)), nil, nil, nil,
		m.mapping(), m.flag(), m.optionalUint(), sometimes(m, m.Uint64()), m.symbols(), m.symbols(), m.mapping(),
	}
	if m.flag() {
		a.Source = &Source{m.terminus(), m.optionalText(), m.mapping(), m.outcome(), m.symbols()}
	}
	switch m.IntN(3) {
	case 0:
		a.Target = &Target{m.terminus()}
	case 1:
		a.Coordinator = &Coordinator{Capabilities: m.symbols()}
	}
	return a
}

// performatives returns one of each. The fields are unnamed so that none can be
// added to a type and left out here.
func (m maker) performatives() []performative {
	return []performative{
		&Open{
			m.text(), m.optionalText(), sometimes(m, Some(m.uint()|MinMaxFrameSize)), sometimes(m, Some(uint16(m.uint()))), m.uint(),
			m.symbols(), m.symbols(), m.symbols(), m.symbols(), m.mapping(),
		},
		&Begin{sometimes(m, Some(uint16(m.uint()))), m.uint(), m.uint(), m.uint(), m.optionalUint(), m.symbols(), m.symbols(), m.mapping()},
		m.attach(),
		&Flow{
			m.optionalUint(), m.uint(), m.uint(), m.uint(), m.optionalUint(), m.optionalUint(), m.optionalUint(), m.optionalUint(),
			m.flag(), m.flag(), m.mapping(),
		},
		&Transfer{
			m.uint(), m.optionalUint(), sometimes(m, m.id()), m.optionalUint(), m.flag(), m.flag(),
			sometimes(m, Some(ReceiverSettleMode(m.IntN(2)))), m.flag(), m.flag(), m.flag(), sometimes(m, m.state()), m.text(),
		},
		&Disposition{Role(m.flag()), m.uint(), m.optionalUint(), m.flag(), m.flag(), m.state()},
		&Detach{m.uint(), m.flag(), m.error()},
		&End{m.error()},
		&Close{m.error()},
		&SASLMechanisms{MakeSymbols(string(m.text()))},
		&SASLInit{m.text(), m.optionalText(), m.optionalText()},
		&SASLChallenge{m.text()},
		&SASLResponse{m.text()},
		&SASLOutcome{SASLCode(m.IntN(5)), m.optionalText()},
	}
}

func (m maker) header() Header {
	return Header{m.flag(), sometimes(m, Some(uint8(m.uint()))), m.optionalUint(), m.flag(), m.uint()}
}

func (m maker) properties() Properties {
	id := func() Value {
		return []Value{nil, AppendUlong(nil, m.Uint64()), AppendUUID(nil, [16]byte{1}), AppendBinary(nil, m.id()), AppendString(nil, m.text())}[m.IntN(5)]
	}
	return Properties{
		id(), m.optionalText(), m.optionalText(), m.optionalText(), m.optionalText(), id(), m.optionalText(), m.optionalText(),
		sometimes(m, Some(m.Int64())), sometimes(m, Some(-m.Int64())), m.optionalText(), m.optionalUint(), m.optionalText(),
	}
}
