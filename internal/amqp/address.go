package amqp

import (
	"bytes"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/jms"
	"github.com/rotamq/rota/internal/amqp/wire"
	"github.com/rotamq/rota/internal/mqtt"
)

// kindOf reads a terminus's capabilities. Without any, it is a topic.
func kindOf(t *wire.Terminus) jms.Destination {
	switch {
	case t.Capabilities.Has("queue"):
		return jms.Queue
	case t.Capabilities.Has("temporary-queue"):
		return jms.TemporaryQueue
	case t.Capabilities.Has("temporary-topic"):
		return jms.TemporaryTopic
	}
	return jms.Topic
}

// badAddress is what JMS clients report as InvalidDestinationException.
func badAddress(format string, args ...any) *wire.Error {
	return wire.Errorf(wire.NotFound, format, args...)
}

func checkAddress(kind jms.Destination, address []byte) *wire.Error {
	switch {
	case len(address) == 0:
		return badAddress("the address is empty")
	case len(address) > nameMax:
		return badAddress("an address of %d bytes is past the limit of %d", len(address), nameMax)
	case kind == jms.Topic && bytes.HasPrefix(address, []byte(jms.QueuePrefix)):
		return badAddress("a topic cannot start with the reserved %s", jms.QueuePrefix)
	case kind == jms.Queue && bytes.HasPrefix(address, []byte(engine.NoticePrefix)):
		return badAddress("%s starts the topics of failure notices, and cannot start a queue", engine.NoticePrefix)
	}
	return nil
}

// A destination is where a producer's messages go.
type destination struct {
	topic     []byte
	temporary *temporary // nil for any other kind
	newQueue  bool       // it is a queue that the hub does not know to exist
}

// resolve points d at an address, and changes nothing else.
func (h *Hub) resolve(d *destination, kind jms.Destination, address []byte) (err *wire.Error) {
	if err := checkAddress(kind, address); err != nil {
		return err
	}
	d.newQueue = false
	if kind == jms.TemporaryTopic || kind == jms.TemporaryQueue || jms.IsTemporary(address) {
		if d.temporary == nil || d.temporary.address != string(address) {
			d.temporary, err = h.temporaries.find(address)
		}
		d.topic = append(d.topic[:0], address...)
		return err
	}
	d.topic, d.temporary = jms.AppendTopic(d.topic[:0], kind, address), nil
	if kind == jms.Queue && h.queues[string(d.topic)] {
		return nil
	}
	if err := mqtt.CheckTopic(d.topic, h.options.MaxTopicDepth); err != nil {
		return badAddress("%v", err)
	}
	d.newQueue = kind == jms.Queue
	return nil
}

// reach checks that the client may send to d, and only then creates a queue
// that address names. It returns the longest that a message may live there, or 0.
func (c *conn) reach(d *destination, address []byte) (maxLife time.Duration, err *wire.Error) {
	if err := d.check(); err != nil {
		return 0, err
	}
	if maxLife, err = c.mayPublish(d.topic); err != nil || !d.newQueue {
		return maxLife, err
	}
	spec := queueSpec(string(address), string(d.topic))
	if err := c.hub.loop.Pin(spec); err != nil {
		return 0, engineRefusal(spec.Key, err)
	}
	c.hub.queues[spec.Filter], d.newQueue = true, false
	return maxLife, nil
}

// check refuses a temporary destination that has gone since it was resolved.
func (d *destination) check() *wire.Error {
	if t := d.temporary; t != nil && (t.gone.Load() || t.owner == nil && !t.elsewhere.Proclaimed(t.address)) {
		return noSuchTemporary(d.topic)
	}
	return nil
}

func queueSpec(name, topic string) engine.Spec {
	return engine.Spec{Key: engine.Key{Owner: engine.OwnerQueues, Name: name}, Filter: topic, Shared: true, Durable: true, Pinned: true}
}
