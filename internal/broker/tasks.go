package broker

import (
	"context"
	"iter"
	"time"

	"github.com/rotamq/rota/internal/admin/api"
)

var errStopped = api.Errorf(api.Unavailable, "the broker is stopping")

// await runs task on a loop, and waits until that calls done, which it may do
// in a later turn. A task that returns an error must not call done.
func (b *Broker) await(ctx context.Context, loop int, task func(done func()) error) error {
	select {
	case <-b.stopped:
		return errStopped
	default:
	}
	result := make(chan error, 1)
	b.loops[loop].Do(func() {
		if err := task(func() { result <- nil }); err != nil {
			result <- err
		}
	})
	select {
	case err := <-result:
		return err
	case <-ctx.Done():
		return ctx.Err()
	case <-b.stopped:
		return errStopped
	}
}

func (b *Broker) onLoop(loop int, task func() error) error {
	return b.await(context.Background(), loop, func(done func()) error {
		if err := task(); err != nil {
			return err
		}
		done()
		return nil
	})
}

// onEveryLoop runs task on one loop after another.
func (b *Broker) onEveryLoop(task func(index int)) error {
	for i := range b.loops {
		if err := b.onLoop(i, func() error { task(i); return nil }); err != nil {
			return err
		}
	}
	return nil
}

// inSteps returns a function that runs work until it calls between after at least
// length, and reports whether more is left. One loop must call it until none is.
func inSteps(length time.Duration, work func(between func())) (step func() (more bool)) {
	var next func() (struct{}, bool)
	var began time.Time
	return func() bool {
		if began = time.Now(); next == nil {
			next, _ = iter.Pull(func(yield func(struct{}) bool) {
				work(func() {
					if time.Since(began) >= length {
						yield(struct{}{})
					}
				})
			})
		}
		_, more := next()
		return more
	}
}

type commitFunc func()

func (f commitFunc) OnCommit() { f() }

// sync returns once all that the loops have written so far is on disk. The log
// is synced in order, so one ticket after every loop's turn covers them all.
// In a cluster, what is durable is left to withMajority and confirm.
func (b *Broker) sync() error {
	if err := b.settle(); err != nil || b.cluster != nil {
		return err
	}
	return b.await(context.Background(), 0, func(done func()) error {
		loop := b.engine.Loop(0)
		loop.AwaitCommit(loop.Journal().Ticket(), commitFunc(done))
		return nil
	})
}

// A task runs before its turn's mail, which can take two turns to arrive.
const mailRounds = 3

// settle lets every loop pass on what it has for the others and for the store.
func (b *Broker) settle() error {
	for range mailRounds {
		if err := b.onEveryLoop(func(int) {}); err != nil {
			return err
		}
	}
	return nil
}

// durably runs a task that changes something, and waits for the disk.
func (b *Broker) durably(loop int, task func() error) error {
	if err := b.onLoop(loop, task); err != nil {
		return err
	}
	return b.sync()
}
