package store

// Outcome is what became of an entry.
type Outcome uint8

const (
	// Applied is a proposal that took effect, apart from its refusals.
	Applied Outcome = iota
	// Duplicate is a number that was applied before.
	Duplicate
	// Gap is a number beyond the next.
	Gap
	// Fenced is an epoch that is fenced, or older than the node's newest.
	Fenced
	// Empty is the entry with which a leader begins its term.
	Empty
	// Reconfigured is a change of membership. Pass exactly these to ApplyConfChange.
	Reconfigured
	// Malformed is an entry that cannot be decoded, or an impossible change of
	// membership. The records before a malformed one have taken effect.
	Malformed
)

// Result describes an applied entry.
type Result struct {
	Index uint64
	Header
	Outcome Outcome
	// Position is the node's after the entry.
	Position Position
	// Refused says that a Take or Require of this entry failed.
	Refused       bool
	RefusedOwners []uint64 // of the Takes that failed or were skipped
	Deleted       []Deletion
}

// Deletion answers a DeleteQueue.
type Deletion struct {
	Queue   uint64
	Backlog int64
}

// Position is how far a node's stream has come.
type Position struct {
	Epoch, Number uint64 // of its last applied entry
	LastRefused   uint64 // the last number of that epoch with a refusal, or 0
	Fence         uint64 // the highest fenced epoch
}

// PositionOf gives a node's position as of Applied.
func (s *Store) PositionOf(node uint64) Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.replica.proposers[node]
}

// HighestEpoch is the latest that any node has written in or been fenced at, as of Applied.
func (s *Store) HighestEpoch() (epoch uint64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.replica.proposers {
		epoch = max(epoch, p.Epoch, p.Fence)
	}
	return epoch
}

// judge says whether an entry is the next of its node.
func (p Position) judge(h Header) Outcome {
	next := uint64(1)
	if h.Epoch == p.Epoch {
		next = p.Number + 1
	}
	switch {
	case h.Node == 0:
		return Applied
	case h.Epoch <= p.Fence || h.Epoch < p.Epoch:
		return Fenced
	case h.Number < next:
		return Duplicate
	case h.Number > next:
		return Gap
	}
	return Applied
}

// applyEntry runs the next entry, live or in replay. It depends on the log alone.
func (s *Store) applyEntry(term uint64, kind frameKind, data []byte) Result {
	l := &s.replica.entries
	result, members := Result{Index: s.index + 1, Outcome: Malformed}, l.members
	switch {
	case kind != frameEntry:
		if changed, ok := members.change(kind, data); ok {
			members, result.Outcome = changed, Reconfigured
		}
	case len(data) == 0:
		result.Outcome = Empty
	default:
		if body, ok := splitEntry(data); ok {
			result.Header, _ = EntryHeader(data)
			s.applyProposal(body, &result)
		}
	}
	s.term, s.index = term, result.Index
	l.setApplied(s.index, members)
	return result
}

func (s *Store) applyProposal(body sections, result *Result) {
	proposers, h := s.replica.proposers, result.Header
	first := s.nextID
	s.nextID += uint64(body.count())
	result.Position = proposers[h.Node]
	if result.Outcome = result.Position.judge(h); result.Outcome != Applied {
		s.upkeep.freed = true
		return
	}
	a := application{
		decoder: decoder{data: body.records, at: entryHeaderSize},
		batch:   &batch{sections: body, first: first, time: h.Time}, result: result,
	}
	s.targets = s.targets[:0]
	if s.applyRecords(&a); a.bad || a.blobs != body.count() {
		result.Outcome, s.upkeep.freed = Malformed, true
	}
	if a.blobs > 0 && s.timeline.noteSkewed(first, h.Time) {
		s.timelineChanged = true
	}
	if h.Node == 0 {
		return
	}
	p := proposers[h.Node] // the entry may have fenced its own node
	if p.Epoch != h.Epoch {
		p.Epoch, p.LastRefused = h.Epoch, 0
	}
	if p.Number = h.Number; result.Refused {
		p.LastRefused = h.Number
	}
	proposers[h.Node], result.Position = p, p
}

// applyReplicated runs a record that only a proposal can have.
func (s *Store) applyReplicated(a *application, op byte) {
	if a.result == nil {
		a.fail()
		return
	}
	met := true
	switch op {
	case opGroup:
		s.endGroup(a)
	case opTake:
		s.applyTake(a)
	case opFence:
		if node, epoch := a.number(), a.number(); node != 0 && epoch != 0 {
			p := s.replica.proposers[node]
			p.Fence = max(p.Fence, epoch)
			s.replica.proposers[node] = p
		}
	case opRequireHold:
		wanted := a.number() != 0
		met = s.holds.has(holdKey{a.number(), a.number()}) == wanted
	case opRequireObject:
		wanted := a.number() != 0
		_, exists := s.objectSlots[string(a.bytes())]
		met = exists == wanted
	case opRequireQueued:
		q, id := s.queues[a.number()], a.number()
		met = q != nil && s.contains(q, id)
	default:
		a.fail()
	}
	if !met {
		a.result.Refused, s.upkeep.freed = true, true
		a.skipGroup()
		s.endGroup(a)
	}
}

func (s *Store) endGroup(a *application) { a.lastAck, s.targets = 0, s.targets[:0] }

func (s *Store) applyTake(a *application) {
	q, id := s.queues[a.number()], a.number()
	key, note := holdKey{a.number(), a.number()}, a.number()
	if q != nil {
		s.change(q)
	}
	if q == nil || !s.remove(q, id) {
		a.refuseTake(key.owner)
		return
	}
	s.backlog--
	s.setHold(key, holdValue{note, id})
	if id > q.cursor {
		s.dropUnfed(q, 1)
	}
}

func (a *application) refuseTake(owner uint64) {
	r := a.result
	if n := len(r.RefusedOwners); n == 0 || r.RefusedOwners[n-1] != owner {
		r.RefusedOwners = append(r.RefusedOwners, owner)
	}
	r.Refused = true
}

// recordShapes has a letter for each field: n for a number, o for a Take's
// owner, s for bytes, l for a count and that many numbers, and b for a blob.
var recordShapes = map[byte]string{
	opCreateQueue: "ns", opDeleteQueue: "n", opAppend: "nnlb", opAppendAgain: "b", opAck: "nn",
	opHold: "nnnn", opHoldNew: "nnnb", opRelease: "nn", opPut: "sb", opDelete: "s", opExpire: "nnn", opUsedIDs: "n",
	opTake: "nnonn", opFence: "nn", opRequireHold: "nnn", opRequireObject: "ns", opRequireQueued: "nn",
}

// skipGroup passes over the rest of a group, which uses up its IDs.
func (a *application) skipGroup() {
	for a.more() {
		op := a.tag()
		if op == opGroup {
			return
		}
		shape, known := recordShapes[op]
		if !known {
			a.fail()
		}
		for _, field := range shape {
			switch field {
			case 'n':
				a.number()
			case 'o':
				a.refuseTake(a.number())
			case 's':
				a.bytes()
			case 'l':
				for range a.length() {
					a.number()
				}
			case 'b':
				a.blob()
			}
		}
	}
}
