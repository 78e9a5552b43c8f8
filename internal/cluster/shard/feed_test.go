package shard

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/store"
)

const queue, otherQueue = 1<<8 | anyLoop, 2<<8 | anyLoop

func TestEachMessageIsFedOnceInOrderThroughLostPostsAndNewLeaders(t *testing.T) {
	t.Parallel()
	const each, window = 1500, 64
	c := newCluster(t, 3)
	c.disturb(40)

	var publishers []*loop
	sent := make([]int, len(c.nodes))
	for i, n := range c.nodes {
		l := n.newLoop()
		publishers = append(publishers, l)
		var ticket uint64
		l.serve = func() {
			for burst := 0; burst < 30 && sent[i] < each && (burst > 0 || l.reached+8 >= ticket); burst++ {
				l.publish(sent[i]%partitions, fmt.Sprint(i, " ", sent[i]), queue)
				sent[i], ticket = sent[i]+1, l.Ticket()
			}
		}
	}
	consumer, acked, asked := c.nodes[1].newLoop(), 0, 0
	consumer.draw(queue, engine.DrawAll, 1)
	consumer.serve = func() {
		for _, m := range consumer.messages[queue][acked:] {
			consumer.Ack(queue, m.id)
		}
		if acked = len(consumer.messages[queue]); asked-acked <= window/2 {
			consumer.Request(queue, window+acked-asked, 1<<20)
			asked = acked + window
		}
	}
	total := each * len(c.nodes)
	for round := 1; round <= 5; round++ {
		c.until("progress", func() bool { return acked >= total*round/6 })
		p := uint8(round % partitions)
		next := c.nodes[(int(p)+1+round/partitions)%len(c.nodes)]
		c.prefer(p, next)
		c.awaitLeader(p, next)
	}
	c.until("all messages", func() bool { return acked >= total })
	for _, l := range append(publishers, consumer) {
		l.sync()
	}

	expect(t, "messages", len(consumer.messages[queue]), total)
	seen := map[[2]int]int{}
	for _, m := range consumer.messages[queue] {
		var publisher, number int
		if _, err := fmt.Sscan(m.text, &publisher, &number); err != nil {
			t.Fatal(err)
		}
		source := [2]int{publisher, int(uint8(m.id))}
		if want := seen[source]*partitions + source[1]; number != want {
			t.Fatalf("publisher %d, partition %d: got message %d, want %d", publisher, source[1], number, want)
		}
		seen[source]++
	}
	expect(t, "backlog", c.backlog(queue), 0)
	c.mu.Lock()
	defer c.mu.Unlock()
	expect(t, "some posts were lost", c.lost > 0, true)
}

func TestLargeMessagesPassThroughSmallWindows(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	l := c.nodes[0].newLoop()
	large := strings.Repeat("0123456789", pipeWindowMax/2)
	l.publish(1, large, queue)
	l.publish(1, "small", queue)
	expect(t, "busy", l.Busy(), true)
	l.draw(queue, engine.DrawAll, 1)
	if !slices.Equal(texts(l.readAll(queue)), []string{large, "small"}) {
		t.Error("the messages came changed")
	}
	expect(t, "busy after the commit", l.Busy(), false)
}

func TestATicketCoversOtherLoopsAndTheFeeds(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	first, second, elsewhere := c.nodes[0].newLoop(), c.nodes[0].newLoop(), c.nodes[2].newLoop()
	second.draw(queue, engine.DrawAll, 1)
	second.readAll(queue)
	for round := range 20 {
		first.publish(round%partitions, "from this node", queue)
		first.Submit()
		second.sync()
		if second.caughtUp[queue] {
			expect(t, "fed", len(second.messages[queue]), round+1)
		}
	}

	// The feed's post is lost, and nothing but the ticket follows it.
	c.lose(func(from, to uint64) bool { return from == 2 && to == 1 })
	elsewhere.publish(1, "from another node", queue)
	elsewhere.sync()
	c.lose(nil)
	second.sync()
	if second.caughtUp[queue] {
		expect(t, "fed", len(second.messages[queue]), 21)
	}
	expect(t, "fed in the end", len(second.readAll(queue)), 21)
}

func TestARewindFollowsEarlierAcksAndNothingStaleFollowsIt(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	l := c.nodes[0].newLoop()
	l.fill(queue, 100)
	l.draw(queue, engine.DrawAll, 1)
	for left := 300; left > 0; left -= 30 {
		l.Request(queue, plenty, plenty)
		c.until("some messages", func() bool { return len(l.messages[queue]) >= 30 })
		for _, m := range l.messages[queue][:30] {
			l.Ack(queue, m.id)
		}
		l.rewind(queue)
		l.Request(queue, 7, plenty)
		l.Submit()
		l.rewind(queue)
		expect(t, "messages after a rewind", len(l.readAll(queue)), left-30)
		l.rewind(queue)
	}
}

func TestCreditReachesBusyPartitionsAndIsNotFarExceeded(t *testing.T) {
	t.Parallel()
	const window = 1200
	c := newCluster(t, 1)
	l := c.nodes[0].newLoop()
	l.draw(queue, engine.DrawAll, 1)
	asked := 0
	ask := func(count int) {
		asked += count
		l.Request(queue, count, count*256)
	}
	ask(window)
	// Each partition in turn is the only busy one, for several windows.
	for p := range partitions {
		for range 4 {
			for range window {
				l.publish(p, "x", queue)
			}
			c.until("the whole credit", func() bool { return len(l.messages[queue]) == asked })
			ask(window)
			l.publish(p, "x", queue)
			c.until("one more", func() bool { return len(l.messages[queue]) == asked-window+1 })
			ask(1)
		}
	}
	var granted int
	for _, tap := range l.draws[queue].taps {
		granted += tap.credit.messages
	}
	if granted > 2*window {
		t.Errorf("the partitions have credit for %d messages, of %d", granted, window)
	}

	// With a backlog everywhere, even the least credit leaves no partition out.
	l.rewind(queue)
	l.Request(queue, 1, 1)
	c.until("a message from each partition", func() bool {
		fed := map[uint8]bool{}
		for _, m := range l.messages[queue] {
			fed[uint8(m.id)] = true
		}
		return len(fed) == partitions
	})
	l.sync()
	expect(t, "fed", len(l.messages[queue]), partitions)
	expect(t, "caught up", l.caughtUp[queue], false)
}

func TestDrawLedFollowsTheLeadership(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	first, second := c.nodes[0].newLoop(), c.nodes[1].newLoop()
	first.fill(queue, 2)
	first.draw(queue, engine.DrawLed, 1)
	second.draw(queue, engine.DrawLed, 1)
	expect(t, "messages of two partitions", len(first.readAll(queue)), 4)
	expectAll(t, "messages of one", texts(second.readAll(queue)), "1", "4")

	second.Ack(queue, second.messages[queue][0].id)
	second.sync()
	c.prefer(1, c.nodes[0])
	c.until("the partition to move", func() bool { return second.moves > 0 && len(first.messages[queue]) == 5 })
	expect(t, "the gained message", first.messages[queue][4].text, "4")
	second.rewind(queue)
	expect(t, "messages of no partition", len(second.readAll(queue)), 0)
	expect(t, "scanned in no partition", len(second.scan(queue, 0, 10).messages), 0)
}

func TestAFormerHomeCannotTakeAFeedBack(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	former, home := c.nodes[0].newLoop(), c.nodes[1].newLoop()
	former.fill(queue, 1)
	former.draw(queue, engine.DrawAll, 1)
	former.readAll(queue)
	home.draw(queue, engine.DrawAll, 2)
	home.readAll(queue)

	former.rewind(queue)
	former.Request(queue, plenty, plenty)
	former.scan(queue, 0, 1) // follows those calls in every partition
	former.fill(queue, 1)
	former.draw(queue, engine.DrawNone, 0)
	former.fill(queue, 1)
	expect(t, "the home's messages", len(home.readAll(queue)), 9)
}

func TestLoopsShareAMessage(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	first, second := c.nodes[0].newLoop(), c.nodes[0].newLoop()
	first.draw(queue, engine.DrawAll, 1)
	second.draw(otherQueue, engine.DrawAll, 1)
	first.readAll(queue)
	second.readAll(otherQueue)
	first.publish(1, "both", queue, otherQueue)
	expectAll(t, "the first loop's", texts(first.readAll(queue)), "both")
	expectAll(t, "the second loop's", texts(second.readAll(otherQueue)), "both")
	expect(t, "queues fed to the first loop", len(first.messages), 1)
}

func TestExpiryReachesTheDrawerWithoutARequest(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	c.nodes[0].newLoop()
	l := c.nodes[0].newLoop()
	l.draw(queue, engine.DrawAll, 1)
	l.draw(otherQueue, engine.DrawAll, 1)
	l.scan(queue, 0, 1)
	past := time.Now().UnixMilli() - 1
	for p := range partitions {
		l.Append([]uint64{queue}, past, 0, headFor(p), nil)
	}
	l.Append([]uint64{otherQueue}, past, store.MarkNotify, headFor(1), nil)
	c.until("expiry", func() bool { return l.expired[queue] == partitions && l.lapsed[otherQueue] })
}

func TestIdleQueuesCostThePartitionsNothing(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 2)
	l := c.nodes[0].newLoop()
	for i := range uint64(20_000) {
		l.draw(i<<8|anyLoop, engine.DrawAll, 1)
	}
	l.scan(queue, 0, 1)
	expectAll(t, "stored queues", c.nodes[1].Queues(1))
}

func TestASilentLeaderCostsNoMessage(t *testing.T) {
	t.Parallel()
	c := newCluster(t, 3)
	l := c.nodes[0].newLoop()
	l.draw(queue, engine.DrawAll, 1)
	l.publish(1, "before", queue)
	l.readAll(queue)

	l.publish(1, "during", queue)
	l.Submit()
	for _, other := range c.nodes {
		c.nodes[1].Remove(other.id)
		other.Remove(c.nodes[1].id)
	}
	l.publish(1, "after", queue)
	expectAll(t, "messages", texts(l.readAll(queue)), "before", "during", "after")
}

func TestTicketsCommitWhileABacklogFillsThePipe(t *testing.T) {
	t.Parallel()
	const count = 400
	c := newCluster(t, 2)
	l := c.nodes[0].newLoop()
	for range count {
		l.Append([]uint64{queue}, 0, 0, headFor(1), make([]byte, 20<<10))
	}
	l.draw(otherQueue, engine.DrawAll, 1)
	l.readAll(otherQueue)
	l.draw(queue, engine.DrawAll, 1)
	l.Request(queue, plenty, plenty)
	for sent := 1; len(l.messages[queue]) < count; sent++ {
		l.publish(1, "live", otherQueue)
		if l.sync(); l.caughtUp[otherQueue] {
			expect(t, "live messages", len(l.messages[otherQueue]), sent)
		}
	}
}
