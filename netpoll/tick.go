package netpoll

import "time"

// TickInterval is the period of Driver.Tick and the resolution of timers.
const TickInterval = 100 * time.Millisecond

// restInterval is the period of ticks while a loop has nothing to do or to
// watch. Each wake-up sets Go's monitor thread polling for 10 ms, which at ten
// ticks a second came to 1% of a core.
const restInterval = time.Second

func (l *Loop) relayTicks() {
	defer l.ticker.Stop()
	for {
		select {
		case <-l.ticker.C:
			l.ticked.Store(true)
			l.Wake()
		case <-l.stopTick:
			return
		}
	}
}

func (l *Loop) tick() {
	l.ticked.Store(false)
	l.fireTimers()
	l.large.expire(l)
	l.inBuffers.trim()
	l.outBuffers.trim()
	l.driver.Tick()
}

// tickAndTurn rests the loop if no turn came since the last tick, and nothing needs the next.
func (l *Loop) tickAndTurn() {
	quiet, rested := !l.stirred, l.resting
	l.resting = false // closing a socket in the turn is an event, which must not tick again
	l.tick()
	l.turn()
	l.stirred, l.resting = false, quiet && l.idle()
	if l.resting != rested {
		l.resetTicker()
	}
}

func (l *Loop) idle() bool {
	return (len(l.timers) == 0 || l.timers[0].due > l.Uptime()+restInterval) && l.large.waiting.IsZero() &&
		len(l.congested)+len(l.inBuffers.free)+len(l.outBuffers.free) == 0 && l.driver.Idle(restInterval)
}

// beginEvent comes before any work but a tick's. A resting loop ticks at once,
// so that the driver's clock is never more than TickInterval behind an event.
func (l *Loop) beginEvent() {
	if l.now = time.Now(); l.resting {
		l.resting = false
		l.resetTicker()
		l.tick()
	}
}

func (l *Loop) resetTicker() {
	if l.resting {
		l.ticker.Reset(restInterval)
	} else {
		l.ticker.Reset(TickInterval)
	}
}
