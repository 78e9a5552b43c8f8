package broker

import (
	"context"
	"errors"
	"time"
)

// Stop admits nothing new, gives consumers up to half of ctx's time to take
// what is only in memory, says goodbye to every client and closes the store.
func (b *Broker) Stop(ctx context.Context) error {
	b.server.Stop()
	// The tasks below cannot fail: only close stops the loops.
	_ = b.onEveryLoop(func(i int) { b.engine.Loop(i).Drain() })
	drainCtx := ctx
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		drainCtx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	waitUntil(drainCtx, func() bool {
		return b.staysTrue(func(i int) bool {
			return b.engine.Loop(i).Drained() && b.mqtt.Hub(i).Settled() && b.amqp.Hub(i).Settled()
		})
	})
	_ = b.onEveryLoop(func(i int) {
		b.mqtt.Hub(i).Shutdown()
		b.amqp.Hub(i).Shutdown()
	})
	waitUntil(ctx, func() bool { return b.server.Connections() == 0 })
	// One more turn each, for the mail and records that the last one left.
	_ = b.onEveryLoop(func(int) {})
	if b.cluster != nil {
		b.drainToPeers(ctx)
		b.flush(ctx)
	}
	return b.close()
}

// flushTime bounds a stopping node's wait for records that no client waits for.
const flushTime = 2 * time.Second

// flush waits until what the last clients left is committed, or the lease is gone.
func (b *Broker) flush(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, flushTime)
	defer cancel()
	tickets := make([]uint64, len(b.loops))
	// The tasks cannot fail: only close stops the loops.
	_ = b.settle()
	_ = b.onEveryLoop(func(i int) { tickets[i] = b.engine.Loop(i).Journal().Ticket() })
	waitUntil(ctx, func() bool {
		done := true
		_ = b.onEveryLoop(func(i int) {
			done = done && b.mqtt.Hub(i).Settled() && b.amqp.Hub(i).Settled() && b.engine.Loop(i).Committed() >= tickets[i]
		})
		return done || b.cluster.Epoch() == 0
	})
}

// drainToPeers waits until the other nodes have what this one accepted for
// them, and what its clients left unsettled or as wills.
func (b *Broker) drainToPeers(ctx context.Context) {
	waitUntil(ctx, func() bool {
		return b.staysTrue(func(i int) bool { return b.engine.Loop(i).Drained() }) && b.cluster.Drained()
	})
}

// staysTrue reports whether a condition holds on every loop for as long as their mail takes to arrive.
func (b *Broker) staysTrue(condition func(loop int) bool) bool {
	holds := true
	for range mailRounds {
		_ = b.onEveryLoop(func(i int) { holds = holds && condition(i) }) // only close stops the loops
	}
	return holds
}

func (b *Broker) close() (err error) {
	if b.cluster != nil {
		err = b.cluster.Close()
	}
	close(b.stopped)
	b.background.Wait()
	b.listeners.close()
	for _, loop := range b.loops {
		err = errors.Join(err, loop.Stop())
	}
	err = errors.Join(err, b.closeStore())
	for _, loop := range b.loops {
		loop.Close()
	}
	return err
}

func waitUntil(ctx context.Context, condition func() bool) {
	ticker := time.NewTicker(5 * time.Millisecond)
	defer ticker.Stop()
	for !condition() {
		select {
		case <-ticker.C:
		case <-ctx.Done():
			return
		}
	}
}
