package wire

import "bytes"

// headSizeMax is the longest head that is remembered.
const headSizeMax = 160

// A Head remembers the sections that came before a bare message. The next
// message on a link usually has the same, and they then need no second look.
type Head struct {
	known                       bool
	header                      Header
	headerEnd, annotationsStart int32
	encoded                     []byte
}

// Remember copies the head of a message that m was split from, or forgets the
// last one if this is too long.
func (h *Head) Remember(m *Message, encoded []byte) {
	if h.known = m.BareStart <= headSizeMax; h.known {
		h.header, h.headerEnd, h.annotationsStart = m.Header, int32(m.HeaderEnd), int32(m.AnnotationsStart)
		h.encoded = append(h.encoded[:0], encoded[:m.BareStart]...)
	}
}

// Starts reports that a message has this head, and no more of one after it.
func (h *Head) Starts(encoded []byte) bool {
	if !h.known || !bytes.HasPrefix(encoded, h.encoded) {
		return false
	}
	next, _ := Value(encoded[len(h.encoded):]).Described()
	return next > KindMessageAnnotations
}

// SplitAfter is Split for a message that h starts. It leaves out both kinds of
// annotations, so that Validate does not check them again.
func (m *Message) SplitAfter(h *Head, encoded []byte) *Error {
	*m = Message{}
	m.Header, m.HeaderEnd, m.AnnotationsStart = h.header, int(h.headerEnd), int(h.annotationsStart)
	m.BareStart, m.BareEnd = len(h.encoded), len(h.encoded)
	return m.splitFrom(encoded, m.BareStart)
}
