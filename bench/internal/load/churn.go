package load

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/bench/internal/client"
)

const (
	churnerCount    = 4
	churnHeld       = 250  // filters that each churner holds at any time
	churnPendingMax = 1024 // replacements that it may have unconfirmed
	churnTick       = time.Millisecond

	// The pace is kept if, when publishing ends, the confirmations lag by no
	// more than the larger of these.
	churnLagShare = 0.05
	churnLagTime  = 50 * time.Millisecond
)

// churner is a connection that keeps replacing its oldest filter with a new one.
type churner struct {
	topology
	index   int
	conn    client.Churner
	answers atomic.Int64 // two for each replacement

	// The churning goroutine's own.
	held     []string // oldest first
	named    int      // filters so far
	replaced int64
}

// churnOutcome is the state of a phase's churn at the moment publishing ended.
type churnOutcome struct {
	elapsed   time.Duration
	confirmed int64
}

func (s Spec) churners() int { return min(s.Churn, 1) * churnerCount }

// churnFilter lies below or beside a topic, or leads a match through a wildcard
// there. The level unique keeps it from matching any.
func (t topology) churnFilter(n int, unique string) string {
	const shapes = 4
	topic := t.topic(n / shapes % t.Topics)
	parent := topic[:strings.LastIndexByte(topic, '/')]
	switch n % shapes {
	case 0:
		return topic + "/" + unique
	case 1:
		return parent + "/+/" + unique
	case 2:
		return parent + "/" + unique
	}
	return topic + "/" + unique + "/#"
}

// setUpChurner subscribes to the filters that the first replacements will drop.
func (r *run) setUpChurner(index int, conn client.Conn) (client.Sink, error) {
	churning, ok := conn.(client.Churner)
	if !ok {
		return nil, errors.New("this protocol's client cannot churn")
	}
	c := &churner{topology: r.topology, index: index, conn: churning}
	r.churn[index] = c
	var subs []client.Subscription
	for _, filter := range c.holdMore(churnHeld, r.spell) {
		subs = append(subs, client.Subscription{Filter: filter})
	}
	return c, conn.Subscribe(subs)
}

// holdMore adds new filters to those held, and returns them.
func (c *churner) holdMore(count int, spell func(string) string) []string {
	for range count {
		c.held = append(c.held, spell(c.churnFilter(c.named, fmt.Sprintf("c%d-%d", c.index, c.named))))
		c.named++
	}
	return c.held[len(c.held)-count:]
}

// Received implements client.Sink.
func (c *churner) Received(payloads [][]byte, acked int) error {
	if len(payloads) > 0 {
		return idleSink{}.Received(payloads, 0)
	}
	c.answers.Add(int64(acked))
	return nil
}

func (c *churner) confirmed() int64 { return c.answers.Load() / 2 }

func (r *run) churnConfirmed() (total int64) {
	for _, c := range r.churn {
		total += c.confirmed()
	}
	return total
}

// churnDuring replaces filters at the spec's pace while a phase publishes. Each
// tick makes one write, on the next churner, of all that has come due.
func (r *run) churnDuring(ph *phase) error {
	defer ph.churning.Store(false)
	ticker := time.NewTicker(churnTick)
	defer ticker.Stop()
	before := r.churnSent.Load()
	for turn := 0; ; turn++ {
		<-ticker.C
		elapsed := time.Duration(r.now() - ph.start)
		if ph.running.Load() == 0 {
			ph.churn = churnOutcome{elapsed, r.churnConfirmed() - before}
			return nil
		}
		c := r.churn[turn%len(r.churn)]
		due := before + int64(elapsed.Seconds()*float64(r.Churn)) - r.churnSent.Load()
		n := min(due, churnPendingMax-c.replaced+c.confirmed())
		if n == 0 {
			continue
		}
		c.replaced += n
		r.churnSent.Add(n)
		fresh := c.holdMore(int(n), r.spell)
		if err := c.conn.Replace(c.held[:n], fresh); err != nil {
			return err
		}
		c.held = c.held[n:]
	}
}

// awaitChurn keeps the work of a phase's churn in that phase.
func (r *run) awaitChurn(ctx context.Context, ph *phase) error {
	seen, heard := r.churnConfirmed(), time.Now()
	for ph.churning.Load() || seen < r.churnSent.Load() {
		if err := pause(ctx, churnTick); err != nil {
			return err
		}
		if now := r.churnConfirmed(); now != seen {
			seen, heard = now, time.Now()
		}
		if time.Since(heard) > r.target.Timeout {
			return fmt.Errorf("the broker left %d subscribes or unsubscribes unanswered for %v", r.churnSent.Load()-seen, r.target.Timeout)
		}
	}
	return nil
}

// perSecond is the pace that the broker confirmed.
func (o churnOutcome) perSecond() float64 { return float64(o.confirmed) / o.elapsed.Seconds() }

func (o churnOutcome) kept(pace int) bool {
	allowed := max(churnLagShare*o.elapsed.Seconds(), churnLagTime.Seconds())
	// At a slow pace, the one replacement under way is no lag.
	return float64(o.confirmed+1) >= (o.elapsed.Seconds()-allowed)*float64(pace)
}
