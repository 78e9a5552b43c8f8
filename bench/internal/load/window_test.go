package load

import "testing"

func TestWindowFollowsTheSlowestSubscription(t *testing.T) {
	w := newWindow(4, 3)
	w.begin(4)
	first, second := newTicket(), newTicket()
	if !w.acquire(&first, 4) {
		t.Fatal("an empty window refused")
	}
	first.want, first.next, second.want = 2, &second, 1
	w.first, w.last = &first, &second
	expect := func(when string, firstAnswers, secondAnswers int) {
		t.Helper()
		if len(first.granted) != firstAnswers || len(second.granted) != secondAnswers {
			t.Fatalf("%s: the publishers have %d and %d answers", when, len(first.granted), len(second.granted))
		}
	}
	w.settle(0, 4)
	w.settle(1, 4)
	expect("one subscription has had nothing", 0, 0)
	w.settle(2, 1)
	expect("there is room only for the second in line", 0, 0)
	w.settle(2, 1)
	expect("there is room for the first", 1, 0)
	w.end()
	if !<-first.granted || <-second.granted || w.acquire(&first, 1) {
		t.Error("an ended window must turn publishers away")
	}
}

func TestWrittenOffMessagesDoNotWidenTheWindow(t *testing.T) {
	w := newWindow(4, 1)
	w.begin(4)
	ticket := newTicket()
	w.acquire(&ticket, 4)
	w.writeOff()
	w.settle(0, 4)
	if w.settled[0] != 4 {
		t.Errorf("%d of 4 messages are settled", w.settled[0])
	}
}
