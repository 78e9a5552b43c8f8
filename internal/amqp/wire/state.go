package wire

// A State is a delivery state. The zero value is none.
type State struct {
	// Kind is KindNone, KindReceived, or an outcome: KindAccepted,
	// KindRejected, KindReleased, KindModified or KindDeclared.
	Kind Kind
	// TxnID, unless nil, makes this a transactional-state, whose outcome is Kind.
	TxnID []byte

	Error      EncodedError // rejected
	DeclaredID []byte       // declared: the new transaction

	Annotations       Map  // modified
	DeliveryFailed    bool // modified
	UndeliverableHere bool // modified

	SectionNumber uint32 // received
	SectionOffset uint64 // received
}

// Reject returns the rejected outcome that carries err.
func Reject(err *Error) State {
	if err == nil {
		return State{Kind: KindRejected}
	}
	return State{Kind: KindRejected, Error: err.Append(nil)}
}

// plainAccepted is the state that nearly every disposition holds, as encoded.
const plainAccepted = "\x00\x53\x24\x45"

func (r *reader) state(s *State, field string) {
	*s = State{}
	if r.absent() {
		return
	}
	if len(r.rest) >= len(plainAccepted) && string(r.rest[:len(plainAccepted)]) == plainAccepted {
		s.Kind = KindAccepted
		r.take(len(plainAccepted))
		return
	}
	if v := r.checked(field); v != nil {
		r.adopt(s.Decode(v), field)
	}
}

// Decode fills s from a value, which may be null.
func (s *State) Decode(v Value) *Error {
	*s = State{}
	if kind, _ := v.Described(); kind != KindTransactionalState {
		return s.decodePlain(v)
	}
	var r reader
	r.openValue(v, KindTransactionalState)
	s.TxnID = r.present(r.id("txn-id"), "txn-id")
	r.adopt(s.decodePlain(r.checked("outcome")), "outcome")
	if s.Kind == KindReceived {
		r.fail(InvalidField, "holds received, which is no outcome")
	}
	return r.finish()
}

func (s *State) decodePlain(v Value) *Error {
	if v.IsNull() {
		return nil
	}
	s.Kind, _ = v.Described()
	var r reader
	r.openValue(v, s.Kind)
	switch s.Kind {
	case KindAccepted, KindReleased:
	case KindReceived:
		s.SectionNumber = r.mandatoryUint("section-number")
		offset := r.ulong("section-offset")
		r.require(offset.Set, "section-offset")
		s.SectionOffset = offset.Value
	case KindRejected:
		s.Error = r.encodedError()
	case KindModified:
		s.DeliveryFailed = r.flag("delivery-failed")
		s.UndeliverableHere = r.flag("undeliverable-here")
		s.Annotations = r.mapping("message-annotations")
	case KindDeclared:
		s.DeclaredID = r.present(r.id("txn-id"), "txn-id")
	default:
		return Errorf(DecodeError, "found %v in place of a delivery state", s.Kind)
	}
	return r.finish()
}

// Append appends s as a value, which is null if s is none.
func (s *State) Append(dst []byte) []byte {
	if s.TxnID == nil {
		return s.appendPlain(dst)
	}
	dst, l := beginComposite(dst, KindTransactionalState)
	dst = l.add(AppendBinary(dst, s.TxnID))
	return l.end(l.add(s.appendPlain(dst)))
}

func (s *State) appendPlain(dst []byte) []byte {
	if s.Kind == KindNone {
		return AppendNull(dst)
	}
	dst, l := beginComposite(dst, s.Kind)
	switch s.Kind {
	case KindReceived:
		dst = l.add(AppendUint(dst, s.SectionNumber))
		dst = l.add(AppendUlong(dst, s.SectionOffset))
	case KindRejected:
		dst = l.add(AppendValue(dst, s.Error))
	case KindModified:
		dst = l.add(appendFlag(dst, s.DeliveryFailed))
		dst = l.add(appendFlag(dst, s.UndeliverableHere))
		dst = l.add(AppendValue(dst, s.Annotations))
	case KindDeclared:
		dst = l.add(AppendBinary(dst, s.DeclaredID))
	}
	return l.end(dst)
}
