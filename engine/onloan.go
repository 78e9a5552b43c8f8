package engine

import "slices"

// A message for Any that passes from a durable subscription to one in memory is
// on loan: a hold keeps it in the store until it is settled.

// loanSlotBit tells a loan from the holds of protocols.
const loanSlotBit = 1 << 31

func loanSlot(id uint64) uint32 { return uint32(id) | loanSlotBit }

// A lostLoan is the holds of a loop that crashed, whose messages are routed anew.
type lostLoan struct {
	loop  *Loop
	owner uint64
	slots []uint32
}

func (loan *lostLoan) start() {
	slices.Sort(loan.slots)
	loan.loop.SetRecaller(loan.owner, loan)
	loan.next()
}

// next recalls one at a time, since their sizes are not known.
func (loan *lostLoan) next() {
	if len(loan.slots) == 0 {
		loan.loop.SetRecaller(loan.owner, nil)
		return
	}
	loan.loop.journal.Recall(loan.owner, loan.slots[0])
	loan.slots = loan.slots[1:]
}

// Recalled implements Recaller.
func (loan *lostLoan) Recalled(slot uint32, m *Message) {
	l := loan.loop
	release := func(there *Loop) { there.journal.Release(loan.owner, slot) }
	defer loan.next()
	switch {
	case m == nil:
	case slot&loanSlotBit == 0:
		l.Fail(nil, m, DropSessionEnded)
	default:
		if matches := l.match("", m); len(matches) > 0 {
			l.transfer(m, matches[0], true, release)
			return
		}
		l.noteLoss(nil, m, DropDeleted, true)
	}
	release(l)
}

// Reclaim routes anew the messages that were on loan to a node whose epoch has
// ended. Those in other slots were lost with a session, and get their notices.
func (l *Loop) Reclaim(owner uint64, slots []uint32) {
	if l.Leased() && l.recalls[owner] == nil {
		(&lostLoan{loop: l, owner: owner, slots: slots}).start()
	}
}
