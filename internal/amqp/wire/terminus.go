package wire

import "slices"

// A Durability says what a terminus keeps while no link is attached.
type Durability uint32

// The durabilities.
const (
	DurableNone Durability = iota
	DurableConfiguration
	DurableUnsettledState
)

// An ExpiryPolicy says when a terminus's timeout starts.
type ExpiryPolicy uint8

// The expiry policies.
const (
	ExpireSessionEnd ExpiryPolicy = iota
	ExpireLinkDetach
	ExpireConnectionClose
	ExpireNever
)

var expiryPolicies = []string{"session-end", "link-detach", "connection-close", "never"}

func (p ExpiryPolicy) String() string { return expiryPolicies[p] }

// A Terminus is what a Source and a Target have in common.
type Terminus struct {
	Address               []byte
	Durable               Durability
	ExpiryPolicy          ExpiryPolicy
	TimeoutSeconds        uint32
	Dynamic               bool
	DynamicNodeProperties Map
	Capabilities          Symbols
}

// decode reads all but the capabilities, which come last in either list.
func (t *Terminus) decode(r *reader) {
	t.Address = r.bytes("address", TypeString)
	if t.Durable = Durability(r.uint("durable").Value); t.Durable > DurableUnsettledState {
		r.fail(InvalidField, "has the unknown durability %d", t.Durable)
	}
	t.ExpiryPolicy = ExpireSessionEnd
	if name := r.bytes("expiry-policy", TypeSymbol); name != nil {
		if i := slices.Index(expiryPolicies, string(name)); i >= 0 {
			t.ExpiryPolicy = ExpiryPolicy(i)
		} else {
			r.fail(InvalidField, "has the unknown expiry-policy %.40q", string(name))
		}
	}
	t.TimeoutSeconds = r.uint("timeout").Value
	t.Dynamic = r.flag("dynamic")
	t.DynamicNodeProperties = r.mapping("dynamic-node-properties")
}

func (t *Terminus) append(dst []byte, l *fieldList) []byte {
	dst = l.add(appendBytes(dst, codeString8, t.Address))
	dst = l.add(appendNonzero(dst, uint32(t.Durable)))
	dst = l.add(appendOptional(dst, Optional[string]{t.ExpiryPolicy.String(), t.ExpiryPolicy != ExpireSessionEnd}, AppendSymbol))
	dst = l.add(appendNonzero(dst, t.TimeoutSeconds))
	dst = l.add(appendFlag(dst, t.Dynamic))
	return l.add(AppendValue(dst, t.DynamicNodeProperties))
}

// A Source is where a link's messages come from.
type Source struct {
	Terminus
	DistributionMode []byte // "move", "copy" or an extension
	Filter           Map    // of names to described values
	DefaultOutcome   State
	Outcomes         Symbols
}

// Decode fills s from a value.
func (s *Source) Decode(v Value) *Error {
	var r reader
	r.openValue(v, KindSource)
	s.decode(&r)
	s.DistributionMode = r.bytes("distribution-mode", TypeSymbol)
	s.Filter = r.mapping("filter")
	r.state(&s.DefaultOutcome, "default-outcome")
	if s.DefaultOutcome.Kind == KindReceived || s.DefaultOutcome.TxnID != nil {
		r.fail(InvalidField, "has a default-outcome that is no outcome")
	}
	s.Outcomes = r.symbols("outcomes")
	s.Capabilities = r.symbols("capabilities")
	return r.finish()
}

// Append appends s as a value, which is null if s is nil.
func (s *Source) Append(dst []byte) []byte {
	if s == nil {
		return AppendNull(dst)
	}
	dst, l := beginComposite(dst, KindSource)
	dst = s.append(dst, &l)
	dst = l.add(appendBytes(dst, codeSymbol8, s.DistributionMode))
	dst = l.add(AppendValue(dst, s.Filter))
	dst = l.add(s.DefaultOutcome.Append(dst))
	dst = l.add(AppendValue(dst, s.Outcomes))
	dst = l.add(AppendValue(dst, s.Capabilities))
	return l.end(dst)
}

// A Target is where a link's messages go.
type Target struct {
	Terminus
}

// Decode fills t from a value.
func (t *Target) Decode(v Value) *Error {
	var r reader
	r.openValue(v, KindTarget)
	t.decode(&r)
	t.Capabilities = r.symbols("capabilities")
	return r.finish()
}

// Append appends t as a value, which is null if t is nil.
func (t *Target) Append(dst []byte) []byte {
	if t == nil {
		return AppendNull(dst)
	}
	dst, l := beginComposite(dst, KindTarget)
	dst = t.append(dst, &l)
	return l.end(l.add(AppendValue(dst, t.Capabilities)))
}
