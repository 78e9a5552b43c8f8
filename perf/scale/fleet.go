package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rotamq/rota/perf/internal/client"
	"github.com/rotamq/rota/perf/internal/harness"
)

const (
	members     = 8
	groupFilter = "$durable/collectors/devices/+"
	payloadSize = 64

	// retryPause is the longest wait before a failed attempt is repeated.
	retryPause = time.Second
	// devicePatience is how long a device waits for an answer before it connects again.
	devicePatience = 15 * time.Second

	// devicesPerSource is well below the ephemeral ports of one address, which get slow to find when few are left.
	devicesPerSource = 10_000
)

// A wave is the time from one cut of all connections to the next.
type wave struct {
	context.Context // ends with the cut
	cut             context.CancelFunc
	back            atomic.Int64 // devices that have had a message acknowledged on a connection of this wave
}

// A fleet is devices that publish, and the group that collects their messages.
type fleet struct {
	addr    string
	devices int
	ledger  *ledger
	fail    context.CancelCauseFunc

	wave     atomic.Pointer[wave]
	stopping atomic.Bool
	failures atomic.Int64 // of devices' connections, other than by a cut
	lastErr  atomic.Pointer[error]

	publishing, collecting sync.WaitGroup
}

// nextWave cuts the connections of the wave before, if there is one.
func (f *fleet) nextWave(ctx context.Context) *wave {
	w := new(wave)
	w.Context, w.cut = context.WithCancel(ctx)
	if old := f.wave.Swap(w); old != nil {
		old.cut()
	}
	return w
}

// A device has a persistent session, and one message in flight at most.
type device struct {
	*fleet
	index    int
	message  client.Message // the next, until it is acknowledged
	number   uint32         // of that message
	known    bool           // the broker has confirmed its session
	lastWave *wave          // in which it was counted as back
}

func (f *fleet) runDevice(ctx context.Context, index int) {
	d := device{fleet: f, index: index}
	d.message = client.Message{Topic: fmt.Append(nil, "devices/", index), Payload: make([]byte, payloadSize), QoS: 1}
	binary.BigEndian.PutUint32(d.message.Payload, uint32(index))
	for ctx.Err() == nil && !f.stopping.Load() {
		if err := d.publishThrough(ctx, f.wave.Load()); err != nil {
			f.failures.Add(1)
			f.lastErr.Store(&err)
			harness.Sleep(ctx, rand.N(retryPause))
		}
	}
}

// publishThrough keeps one connection until the wave's cut, which it meets with a message in flight.
func (d *device) publishThrough(ctx context.Context, w *wave) error {
	c, err := client.Connect(ctx, d.addr, client.Options{
		ID: fmt.Sprint("device", d.index), Persistent: true, Patience: devicePatience,
		From: net.IPv4(127, 0, 0, byte(1+d.index/devicesPerSource)),
	})
	if err != nil {
		return err
	}
	defer c.Close()
	if d.known && !c.Resumed {
		d.fail(fmt.Errorf("the session of device %d was lost", d.index))
	}
	for d.known = true; !d.stopping.Load(); harness.Sleep(w, rand.N(2**pace)) {
		binary.BigEndian.PutUint32(d.message.Payload[4:], d.number)
		if err := c.Publish(d.message); err != nil {
			return err
		}
		if w.Err() != nil {
			return c.Flush()
		}
		if err := c.Settle(); err != nil {
			return err
		}
		d.ledger.acknowledge(d.index)
		if d.number++; d.lastWave != w {
			d.lastWave = w
			w.back.Add(1)
		}
	}
	return nil
}

// found makes the group, which then lasts without members.
func (f *fleet) found(ctx context.Context) error {
	c, err := client.Connect(ctx, f.addr, client.Options{ID: "founder", Patience: devicePatience})
	if err != nil {
		return err
	}
	defer c.Close()
	return c.Subscribe(client.Subscription{Filters: []string{groupFilter}, QoS: 1})
}

func (f *fleet) runMember(ctx context.Context, index int) {
	for ctx.Err() == nil {
		// A member's connection ends only in an error, as a rule that of a cut.
		if w := f.wave.Load(); f.collectThrough(w, index) != nil && w.Err() == nil {
			harness.Sleep(ctx, rand.N(retryPause))
		}
	}
}

// collectThrough is cut wherever it is. Half of the members have persistent
// sessions, which keep what they were sent; the others' goes back to the group.
func (f *fleet) collectThrough(w *wave, index int) error {
	c, err := client.Connect(w, f.addr, client.Options{
		ID: fmt.Sprint("member", index), Persistent: index%2 == 0, Patience: devicePatience, InputBytes: 64 << 10,
	})
	if err != nil {
		return err
	}
	defer c.Close()
	c.QueueSubscribe(client.Subscription{Filters: []string{groupFilter}, QoS: 1})
	for {
		m, err := c.Receive()
		if err != nil {
			return err
		}
		if len(m.Payload) != payloadSize {
			f.fail(fmt.Errorf("a message of %d bytes was delivered, but never sent", len(m.Payload)))
		} else if err := f.ledger.deliver(int(binary.BigEndian.Uint32(m.Payload)), int(binary.BigEndian.Uint32(m.Payload[4:]))); err != nil {
			f.fail(err)
		}
	}
}
