package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/rotamq/rota/perf/internal/harness"
)

const (
	publishers = 4
	// visitors is how many sessions connect at a time, and so share a sync.
	visitors = 256
)

// share is how many of the numbers below count leave that remainder.
func share(count, publisher int) int { return (count + publishers - 1 - publisher) / publishers }

func reportFill(b *broker, o options, count int, took time.Duration) {
	report(b, "fill", fmt.Sprintf("%s, %.0f MiB on disk", rate(count, o.payload, took), mebibytes(b.diskBytes())))
}

func reportRestart(b *broker) {
	report(b, "restart", fmt.Sprintf("first delivery %.3f s after the exec (ready at %.3f s)", time.Since(b.Started).Seconds(), b.ready.Seconds()))
}

// measureDeep puts one backlog in an offline durable group.
func measureDeep(ctx context.Context, b *broker, o options) error {
	count, p := int(o.size/o.payload), newPayloads(int(o.payload))
	fmt.Printf("One group with %d messages of %d bytes, --memory %s\n", count, o.payload, o.memory)
	if err := park(ctx, b.MQTT, "worker", "$share/pool/jobs"); err != nil {
		return err
	}
	began, topic := time.Now(), []byte("jobs")
	err := harness.InParallel(publishers, publishers, func(k int) error {
		return publish(ctx, b.MQTT, "publisher"+strconv.Itoa(k), p, share(count, k), func(i int) ([]byte, uint64) {
			return topic, uint64(i*publishers + k)
		})
	})
	if err != nil {
		return fmt.Errorf("fill: %w", err)
	}
	filled := time.Since(began)
	reportFill(b, o, count, filled)

	if err := b.crash(ctx); err != nil {
		return err
	}
	began = time.Now()
	if err := drainDeep(ctx, b, p, count); err != nil {
		return fmt.Errorf("drain: %w", err)
	}
	drained := time.Since(began)
	report(b, "drain", fmt.Sprintf("%s, %.2f times the fill rate", rate(count, o.payload, drained), filled.Seconds()/drained.Seconds()))
	return nil
}

func drainDeep(ctx context.Context, b *broker, p payloads, count int) error {
	c, err := resume(ctx, b.MQTT, "worker", 256<<10)
	if err != nil {
		return err
	}
	defer c.Close()
	var received [publishers]int
	for i := range count {
		stamp, err := receive(c, p)
		if err != nil {
			return fmt.Errorf("after %d messages: %w", i, err)
		}
		k := int(stamp % publishers)
		if due := received[k]*publishers + k; stamp != uint64(due) || due >= count {
			return fmt.Errorf("message %d came when %d was due", stamp, due)
		}
		if received[k]++; i == 0 {
			reportRestart(b)
		}
	}
	return c.Flush()
}

// measureSessions gives many offline sessions a few messages each, of their own.
func measureSessions(ctx context.Context, b *broker, o options) error {
	count, p := o.sessions*o.each, newPayloads(int(o.payload))
	fmt.Printf("%d offline sessions with %d messages of %d bytes each, --memory %s\n", o.sessions, o.each, o.payload, o.memory)
	began := time.Now()
	if err := harness.InParallel(visitors, o.sessions, func(i int) error { return park(ctx, b.MQTT, device(i), device(i)) }); err != nil {
		return fmt.Errorf("create: %w", err)
	}
	report(b, "create", fmt.Sprintf("%.2f s", time.Since(began).Seconds()))

	began = time.Now()
	err := harness.InParallel(publishers, publishers, func(k int) error {
		var topic []byte
		sessions := share(o.sessions, k)
		// Round by round, so that a session's messages lie far apart.
		return publish(ctx, b.MQTT, "publisher"+strconv.Itoa(k), p, sessions*o.each, func(i int) ([]byte, uint64) {
			session := i%sessions*publishers + k
			topic = strconv.AppendInt(append(topic[:0], devicePrefix...), int64(session), 10)
			return topic, uint64(session*o.each + i/sessions)
		})
	})
	if err != nil {
		return fmt.Errorf("fill: %w", err)
	}
	reportFill(b, o, count, time.Since(began))

	if err := b.crash(ctx); err != nil {
		return err
	}
	began = time.Now()
	last := o.sessions - 1
	if err = drainSession(ctx, b.MQTT, p, last, o.each, func() { reportRestart(b) }); err == nil {
		err = harness.InParallel(visitors, last, func(i int) error { return drainSession(ctx, b.MQTT, p, i, o.each, func() {}) })
	}
	if err != nil {
		return fmt.Errorf("drain: %w", err)
	}
	report(b, "drain", rate(count, o.payload, time.Since(began)))
	return nil
}

const devicePrefix = "device-"

// device is both a session's client ID and its topic.
func device(session int) string { return devicePrefix + strconv.Itoa(session) }

func drainSession(ctx context.Context, addr string, p payloads, session, each int, onFirst func()) error {
	c, err := resume(ctx, addr, device(session), 16<<10)
	if err != nil {
		return fmt.Errorf("%s: %w", device(session), err)
	}
	defer c.Close()
	for i := range each {
		stamp, err := receive(c, p)
		if due := uint64(session*each + i); err == nil && stamp != due {
			err = fmt.Errorf("message %d came when %d was due", stamp, due)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", device(session), err)
		}
		if i == 0 {
			onFirst()
		}
	}
	return c.Flush()
}
