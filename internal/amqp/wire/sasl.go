package wire

// SASLMechanisms is a server's offer.
type SASLMechanisms struct {
	Mechanisms Symbols
}

// Decode fills m from a frame.
func (m *SASLMechanisms) Decode(f Frame) *Error {
	var r reader
	r.openValue(f.Body(), KindSASLMechanisms)
	m.Mechanisms = r.present(r.symbols("sasl-server-mechanisms"), "sasl-server-mechanisms")
	return r.finish()
}

// Append appends the frame.
func (m *SASLMechanisms) Append(dst []byte) []byte {
	dst, w := beginFrame(dst, KindSASLMechanisms, 0)
	return w.endFrame(w.add(AppendValue(dst, m.Mechanisms)), 0)
}

// A SASLInit is a client's choice of mechanism.
type SASLInit struct {
	Mechanism       []byte
	InitialResponse []byte
	Hostname        []byte
}

// Decode fills i from a frame.
func (i *SASLInit) Decode(f Frame) *Error {
	var r reader
	r.openValue(f.Body(), KindSASLInit)
	i.Mechanism = r.present(r.bytes("mechanism", TypeSymbol), "mechanism")
	i.InitialResponse = r.bytes("initial-response", TypeBinary)
	i.Hostname = r.bytes("hostname", TypeString)
	return r.finish()
}

// Append appends the frame.
func (i *SASLInit) Append(dst []byte) []byte {
	dst, w := beginFrame(dst, KindSASLInit, 0)
	dst = w.add(AppendSymbol(dst, i.Mechanism))
	dst = w.add(appendBytes(dst, codeBinary8, i.InitialResponse))
	dst = w.add(appendBytes(dst, codeString8, i.Hostname))
	return w.endFrame(dst, 0)
}

// A SASLChallenge is a server's step in a mechanism.
type SASLChallenge struct {
	Challenge []byte
}

// Decode fills c from a frame.
func (c *SASLChallenge) Decode(f Frame) *Error {
	var r reader
	r.openValue(f.Body(), KindSASLChallenge)
	c.Challenge = r.present(r.bytes("challenge", TypeBinary), "challenge")
	return r.finish()
}

// Append appends the frame.
func (c *SASLChallenge) Append(dst []byte) []byte {
	dst, w := beginFrame(dst, KindSASLChallenge, 0)
	return w.endFrame(w.add(AppendBinary(dst, c.Challenge)), 0)
}

// A SASLResponse is a client's answer to a challenge.
type SASLResponse struct {
	Response []byte
}

// Decode fills s from a frame.
func (s *SASLResponse) Decode(f Frame) *Error {
	var r reader
	r.openValue(f.Body(), KindSASLResponse)
	s.Response = r.present(r.bytes("response", TypeBinary), "response")
	return r.finish()
}

// Append appends the frame.
func (s *SASLResponse) Append(dst []byte) []byte {
	dst, w := beginFrame(dst, KindSASLResponse, 0)
	return w.endFrame(w.add(AppendBinary(dst, s.Response)), 0)
}

// A SASLCode is the result of authentication.
type SASLCode uint8

// The results.
const (
	SASLOK SASLCode = iota
	SASLBadCredentials
	SASLSystemError
	SASLPermanentError
	SASLTemporaryError
)

// A SASLOutcome ends authentication.
type SASLOutcome struct {
	Code           SASLCode
	AdditionalData []byte
}

// Decode fills o from a frame.
func (o *SASLOutcome) Decode(f Frame) *Error {
	var r reader
	r.openValue(f.Body(), KindSASLOutcome)
	code := r.choice("code", uint8(SASLTemporaryError))
	r.require(code.Set, "code")
	o.Code = SASLCode(code.Value)
	o.AdditionalData = r.bytes("additional-data", TypeBinary)
	return r.finish()
}

// Append appends the frame.
func (o *SASLOutcome) Append(dst []byte) []byte {
	dst, w := beginFrame(dst, KindSASLOutcome, 0)
	dst = w.add(AppendUbyte(dst, uint8(o.Code)))
	dst = w.add(appendBytes(dst, codeBinary8, o.AdditionalData))
	return w.endFrame(dst, 0)
}
