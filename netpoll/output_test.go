package netpoll

import (
	"math/rand/v2"
	"testing"
)

func TestSlowReaderGetsEverythingInFlatMemory(t *testing.T) {
	r := newRig(t)
	client, p := r.connect()
	r.must(client.SetReadBuffer(128 << 10))
	rest, peak, random := flood(), 0, rand.New(rand.NewPCG(1, 1))
	r.on(func() {
		p.onDrained = func() {
			for len(rest) > 0 && !p.full {
				size := min(1+random.IntN(9000), len(rest))
				p.send(rest[:size])
				rest, peak = rest[size:], max(peak, cap(p.conn.out.B))
			}
		}
		p.onDrained()
	})
	// The reader takes a step only once the socket is full again.
	for read := 0; read < beyondKernel; read += 1 << 20 {
		r.await("the socket fills", func() bool { return p.full && r.loop.OutputBytes() > 0 || len(rest) == 0 })
		r.expect(client, flood()[read:read+1<<20])
	}
	r.check("the buffer stayed small", func() bool { return p.fills > 3 && peak <= 2*spillMax })
	r.await("the memory comes back", func() bool { return !p.full && r.loop.OutputBytes() == 0 && p.conn.out == nil })
}

// A spoiler lends a copy of some data, and spoils it on its return.
type spoiler struct {
	data    []byte
	returns int
}

func (s *spoiler) Return() {
	clear(s.data)
	s.returns++
}

// lendAndCopy sends data by turns as copies and as loans.
func (p *probe) lendAndCopy(data []byte) (loans []*spoiler) {
	for random := rand.New(rand.NewPCG(2, 2)); len(data) > 0; {
		copied := min(random.IntN(3)*random.IntN(5000), len(data)-1)
		lent := min(LendMin+random.IntN(1<<20), len(data)-copied)
		loan := &spoiler{data: append([]byte(nil), data[copied:copied+lent]...)}
		p.send(data[:copied])
		p.conn.Lend(loan.data, loan)
		loans, data = append(loans, loan), data[copied+lent:]
	}
	return loans
}

func returnedOnce(loans []*spoiler) bool {
	for _, loan := range loans {
		if loan.returns != 1 {
			return false
		}
	}
	return true
}

func TestLoansKeepTheirPlaceAndComeBack(t *testing.T) {
	r := newRig(t)
	client, p := r.connect()
	for range 2 {
		var loans []*spoiler
		r.on(func() {
			loans = p.lendAndCopy(flood())
			p.send([]byte("tail"))
		})
		r.check("loans wait uncopied", func() bool { return p.full && !returnedOnce(loans) && r.loop.OutputBytes() < 1<<20 })
		r.expect(client, flood())
		r.expect(client, []byte("tail"))
		r.await("every loan is back", func() bool { return returnedOnce(loans) && !p.full })
	}
}

func TestLoansComeBackWhenThePeerVanishes(t *testing.T) {
	r := newRig(t)
	client, p := r.connect()
	var loans []*spoiler
	r.on(func() { loans = p.lendAndCopy(flood()) })
	r.must(client.Close())
	r.await("the connection ends", func() bool { return len(p.causes) == 1 })
	r.check("every loan is back", func() bool { return returnedOnce(loans) && r.loop.OutputBytes() == 0 })
	r.check("a late one is back at once", func() bool { return returnedOnce(p.lendAndCopy(flood()[:LendMin])) })
}

func TestCloseSendsItsLastOutputDespiteUnreadInput(t *testing.T) {
	r := newRig(t)
	client, p := r.connect()
	r.on(p.conn.Pause)
	r.write(client, flood()[:200<<10])
	last := flood()[:8<<20]
	r.on(func() {
		p.send(last)
		p.conn.Close()
	})
	r.write(client, []byte("more"))
	r.expect(client, last)
	r.expectEnd(client)
	r.must(client.Close())
	r.await("the socket goes", func() bool { return r.server.Connections() == 0 && r.loop.inputBytes == 0 })
	r.check("the handler heard no more", func() bool { return p.offered == 0 && p.causes == nil })
}

func TestLingeringEnds(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	_, neverCloses := r.connect()
	_, neverReads := r.connect()
	var loans []*spoiler
	r.on(func() {
		loans = neverReads.lendAndCopy(flood())
		neverReads.conn.Close()
		neverCloses.conn.Close()
	})
	r.await("both sockets go", func() bool { return r.server.Connections() == 0 })
	r.check("nothing is held", func() bool { return returnedOnce(loans) && r.loop.OutputBytes() == 0 && len(r.loop.congested) == 0 })
}

func TestBacklogCountsWholeLoansAndAbortFreesThemAtOnce(t *testing.T) {
	r := newRig(t)
	_, p := r.connect()
	loan := &spoiler{data: make([]byte, beyondKernel)}
	r.check("nothing waits at first", func() bool { return p.conn.Backlog() == 0 })
	r.check("the part that was sent is pinned too", func() bool {
		p.conn.Lend(loan.data, loan)
		return p.conn.Backlog() >= len(loan.data)
	})
	r.on(p.conn.Abort)
	r.rest()
	r.check("it does not linger", func() bool {
		return loan.returns == 1 && p.conn.Backlog() == 0 && r.server.Connections() == 0 && p.causes == nil
	})
}

func TestSendKeepsItsPlaceAndLeavesWhatDoesNotFit(t *testing.T) {
	r := newRig(t)
	client, p := r.connect()
	var fitted, cut, refused int
	r.on(func() {
		send := func(data []byte) (left int) {
			rest := p.conn.Send(data)
			p.send(rest)
			return len(rest)
		}
		p.send([]byte("head"))
		fitted = send([]byte("small"))
		p.send([]byte("more"))
		cut, refused = send(flood()), send([]byte("tail"))
	})
	if fitted != 0 || cut == 0 || cut == len(flood()) || refused != len("tail") {
		t.Fatalf("Send left %d, %d and %d bytes; want none, a part and all", fitted, cut, refused)
	}
	r.expect(client, []byte("headsmallmore"))
	r.expect(client, flood())
	r.expect(client, []byte("tail"))
}
