package wire

import "iter"

// A Message is an encoded message, split into sections. Each is held without
// its descriptor, and is nil if absent.
type Message struct {
	Header                Header
	DeliveryAnnotations   Map
	Annotations           Map
	Properties            Value // for Properties.Decode
	ApplicationProperties Map
	Body                  Body
	Footer                Map

	// Offsets in the encoded message, which hold even if a section is absent.
	HeaderEnd        int // where delivery-annotations start
	AnnotationsStart int // where message-annotations start: the rest is forwarded
	BareStart        int // where properties start
	BareEnd          int // where the footer starts
}

// A Body is all of a message's body sections.
type Body struct {
	Kind  Kind   // KindData, KindSequence, KindValue, or KindNone without a body
	Count int    // of sections
	First Value  // the first one's binary, list or value
	Raw   []byte // every section, with its descriptor
}

// All yields the binary, list or value of each section.
func (b *Body) All() iter.Seq[Value] {
	return func(yield func(Value) bool) {
		for c := (Cursor{b.Raw, b.Count}); ; {
			section, ok := c.Next()
			if _, v := section.Described(); !ok || !yield(v) {
				return
			}
		}
	}
}

// Split finds the sections of a message, checks their order and types, and
// decodes the header. It skips the others by their sizes, so they may still be
// malformed inside; reading them is safe all the same.
func (m *Message) Split(encoded []byte) *Error {
	*m = Message{}
	return m.splitFrom(encoded, 0)
}

func (m *Message) splitFrom(encoded []byte, start int) *Error {
	previous, bodyStart := KindNone, 0
	for start < len(encoded) {
		kind, v := Value(encoded[start:]).Described()
		n := measure(v)
		switch {
		case n < 0:
			return faultIn(encoded[start:]).within("message")
		case kind < KindHeader || kind > KindFooter:
			return Errorf(DecodeError, "message holds %v, which is no section", kind)
		case !mayFollow(kind, previous):
			return Errorf(DecodeError, "message has %v after %v", kind, previous)
		}
		end := len(encoded) - len(v) + n
		if err := m.keep(kind, v[:n:n]); err != nil {
			return err
		}
		switch kind {
		case KindHeader:
			m.HeaderEnd = end
			fallthrough
		case KindDeliveryAnnotations:
			m.AnnotationsStart = end
			fallthrough
		case KindMessageAnnotations:
			m.BareStart = end
		case KindData, KindSequence, KindValue:
			if kind != previous {
				bodyStart = start
			}
			m.Body.Raw = encoded[bodyStart:end:end]
		}
		if kind != KindFooter {
			m.BareEnd = end
		}
		previous, start = kind, end
	}
	return nil
}

func mayFollow(kind, previous Kind) bool {
	if previous == KindData || previous == KindSequence {
		return kind == previous || kind == KindFooter
	}
	return kind > previous
}

var sectionTypes = [...]Type{TypeList, TypeMap, TypeMap, TypeList, TypeMap, TypeBinary, TypeList, TypeInvalid, TypeMap}

// keep stores one section. A null one, which Proton-J writes for a section
// that it holds without content, counts as empty.
func (m *Message) keep(kind Kind, v Value) *Error {
	if want := sectionTypes[kind-KindHeader]; kind != KindValue && v.Type() != want && !v.IsNull() {
		return Errorf(DecodeError, "%v has type %v, not %v", kind, v.Type(), want)
	}
	switch {
	case kind >= KindData && kind <= KindValue:
		if m.Body.Count++; m.Body.Count == 1 {
			m.Body.Kind, m.Body.First = kind, v
		}
	case v.IsNull():
	case kind == KindHeader:
		return m.Header.decode(v)
	case kind == KindDeliveryAnnotations:
		m.DeliveryAnnotations = Map(v)
	case kind == KindMessageAnnotations:
		m.Annotations = Map(v)
	case kind == KindProperties:
		m.Properties = v
	case kind == KindApplicationProperties:
		m.ApplicationProperties = Map(v)
	case kind == KindFooter:
		m.Footer = Map(v)
	}
	return nil
}

// Validate checks what Split left out: the structure, text and limits of every
// section, the types of the properties, and those of keys and of application
// values. It does not look for repeated keys.
func (m *Message) Validate() *Error {
	if err := checkAnnotations(m.DeliveryAnnotations, KindDeliveryAnnotations); err != nil {
		return err
	}
	if err := checkAnnotations(m.Annotations, KindMessageAnnotations); err != nil {
		return err
	}
	if m.Properties != nil {
		if err := new(Properties).Decode(m.Properties); err != nil {
			return err
		}
	}
	if err := checkApplicationProperties(m.ApplicationProperties); err != nil {
		return err
	}
	if m.Body.Kind != KindData { // bytes have nothing that Split did not see
		for v := range m.Body.All() {
			if err := checkSection(v, m.Body.Kind); err != nil {
				return err
			}
		}
	}
	return checkAnnotations(m.Footer, KindFooter)
}

// Decode is Split and then Validate.
func (m *Message) Decode(encoded []byte) *Error {
	if err := m.Split(encoded); err != nil {
		return err
	}
	return m.Validate()
}

func checkSection(v Value, kind Kind) *Error {
	if v == nil {
		return nil
	}
	if _, err := check(v, 1); err != nil {
		return err.within(kind.String())
	}
	return nil
}

// checkAnnotations also admits the string and long keys that some clients send.
func checkAnnotations(m Map, kind Kind) *Error {
	if m == nil {
		return nil
	}
	return checkAnnotationEntries(m, kind)
}

func checkAnnotationEntries(m Map, kind Kind) *Error {
	if err := checkSection(Value(m), kind); err != nil {
		return err
	}
	for key := range m.All() {
		if t := key.Type(); t != TypeSymbol && t != TypeUlong && t != TypeString && t != TypeLong {
			return Errorf(DecodeError, "%v has a key of type %v, not symbol or ulong", kind, t)
		}
	}
	return nil
}

func checkApplicationProperties(m Map) *Error {
	if m == nil {
		return nil
	}
	if err := checkSection(Value(m), KindApplicationProperties); err != nil {
		return err
	}
	for key, value := range m.All() {
		if key.Type() != TypeString {
			return Errorf(DecodeError, "application-properties has a key of type %v, not string", key.Type())
		}
		if t := value.Type(); t == TypeList || t == TypeMap || t == TypeArray {
			name, _ := key.Text()
			return Errorf(DecodeError, "application property %.40q has type %v, which is not simple", string(name), t)
		}
	}
	return nil
}
