package engine

import "encoding/binary"

// A definition is all that the store keeps of a subscription but its backlog.
type definition struct {
	Spec
	administrative     bool
	selectorFromPolicy bool
	ended              bool
	idleSince          int64
}

// flags lists what the bits of a stored definition's first number stand for.
// Fields to come will follow the others, announced by a flag.
func (d *definition) flags() []*bool {
	return []*bool{&d.Shared, &d.Pinned, &d.Exclusive, &d.NoLocal, &d.administrative, &d.selectorFromPolicy, &d.ended}
}

// definition needs the lock.
func (s *subscription) definition() definition {
	d := definition{
		Spec: s.spec(), ended: s.ended.Load(),
		administrative: s.group != nil && s.group.administrative, selectorFromPolicy: s.sieve != nil && s.sieve.fromPolicy,
	}
	if c := s.contract.Load(); c != nil && s.part == nil {
		d.idleSince = c.idleSince.Load()
	}
	return d
}

// define logs a subscription's definition, under its lock. With queue 0 a single
// node has nothing to log.
func (l *Loop) define(s *subscription, queue uint64) {
	m := s.mirror()
	if queue == 0 && m == nil {
		return
	}
	d := s.definition()
	if m != nil {
		l.commanded(m, l.catalog.Redefine(m.queue, d.entry()))
		m.redefined = true
		return
	}
	l.journal.CreateQueue(queue, d.append(nil))
	// Before any other loop can learn of the queue, or change it again.
	if s.group != nil || s.queue.Load() == 0 {
		l.submit()
	}
	s.queue.Store(queue)
}

func (d *definition) append(dst []byte) []byte {
	var flags uint64
	for bit, set := range d.flags() {
		if *set {
			flags |= 1 << bit
		}
	}
	dst = binary.AppendUvarint(dst, flags)
	for _, text := range []string{d.Key.Owner, d.Key.Name, d.Filter, selectorText(d.Selector), d.User, d.Policy.Name} {
		dst = appendField(dst, text)
	}
	dst = append(binary.AppendVarint(dst, d.idleSince), byte(d.QoSFilter))
	for _, t := range []Terms{d.Terms, d.Policy.Terms} {
		for _, limit := range []int64{t.IdleExpiry, t.MaxDeliveries, t.MaxMessages} {
			dst = binary.AppendVarint(dst, limit)
		}
		dst = append(dst, byte(t.Overflow), byte(t.Dispatch), byte(t.QoS))
	}
	return dst
}

func (e *Engine) decodeDefinition(data []byte) (d definition, err error) {
	r := recordReader{data: data}
	flags := r.unsigned()
	for bit, set := range d.flags() {
		*set = flags>>bit&1 != 0
	}
	d.Key, d.Filter = Key{r.text(), r.text()}, r.text()
	selector := r.text()
	d.User, d.Policy.Name, d.idleSince, d.QoSFilter = r.text(), r.text(), r.signed(), QoSFilter(r.upTo(uint8(AboveQoS0)))
	for _, t := range []*Terms{&d.Terms, &d.Policy.Terms} {
		t.IdleExpiry, t.MaxDeliveries, t.MaxMessages = r.signed(), r.signed(), r.signed()
		t.Overflow, t.Dispatch = Overflow(r.upTo(uint8(DiscardOld))), Dispatch(r.upTo(uint8(ByKey)))
		t.QoS = QoSLimit(r.upTo(uint8(AtMostQoS2)))
	}
	if r.failed || flags>>len(d.flags()) != 0 {
		return d, errStoredRecord
	}
	d.Durable = true
	d.Selector, err = e.compile(selector)
	return d, err
}

// A recordReader gives zeros after a failure.
type recordReader struct {
	data   []byte
	failed bool
}

func (r *recordReader) unsigned() uint64 {
	value, n := binary.Uvarint(r.data)
	r.data, r.failed = r.data[max(n, 0):], r.failed || n <= 0
	return value
}

func (r *recordReader) signed() int64 {
	value, n := binary.Varint(r.data)
	r.data, r.failed = r.data[max(n, 0):], r.failed || n <= 0
	return value
}

func (r *recordReader) upTo(limit uint8) uint8 {
	value := r.unsigned()
	r.failed = r.failed || value > uint64(limit)
	return uint8(value)
}

func (r *recordReader) text() string {
	field, rest, ok := cutField(r.data)
	r.data, r.failed = rest, r.failed || !ok
	return string(field)
}
