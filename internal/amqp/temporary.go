package amqp

import (
	"crypto/rand"
	"sync"
	"sync/atomic"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/jms"
	"github.com/rotamq/rota/internal/amqp/wire"
)

// A temporary is a topic or queue that lasts as long as the link that made it.
type temporary struct {
	address string
	queue   bool
	owner   *conn // nil if it is another node's
	gone    atomic.Bool

	known     bool // to every node
	retract   func()
	elsewhere *engine.Engine // which knows whether another node's is still there
}

// temporaries are those of all loops.
type temporaries struct {
	engine    *engine.Engine
	mu        sync.RWMutex
	byAddress map[string]*temporary
}

func (all *temporaries) find(address []byte) (*temporary, *wire.Error) {
	if t := all.get(address); t != nil {
		return t, nil
	}
	return nil, noSuchTemporary(address)
}

func (all *temporaries) exists(address []byte) bool { return all.get(address) != nil }

func (all *temporaries) get(address []byte) *temporary {
	all.mu.RLock()
	t := all.byAddress[string(address)]
	if all.mu.RUnlock(); t == nil && all.engine.Proclaimed(string(address)) {
		return &temporary{address: string(address), elsewhere: all.engine}
	}
	return t
}

func noSuchTemporary(address []byte) *wire.Error {
	return badAddress("temporary destination %.64q does not exist", string(address))
}

// spec is that of a temporary queue's consumers, which must not keep it pinned.
func (t *temporary) spec() engine.Spec {
	spec := queueSpec(t.address, t.address)
	spec.Durable, spec.Pinned = false, false
	return spec
}

// createTemporary makes the node of a dynamic terminus, and gives it the address.
func (c *conn) createTemporary(terminus *wire.Terminus) (*temporary, *wire.Error) {
	h := c.hub
	if err := c.rights.CreateTemporary(); err != nil {
		return nil, unauthorized(err)
	}
	t := &temporary{address: jms.TemporaryTopicPrefix + rand.Text(), owner: c}
	if !terminus.Capabilities.Has("temporary-topic") && !terminus.Capabilities.Has("topic") {
		t.address, t.queue = jms.TemporaryQueuePrefix+rand.Text(), true
		if err := h.loop.Pin(t.spec()); err != nil {
			return nil, engineRefusal(t.spec().Key, err)
		}
	}
	terminus.Address = []byte(t.address)
	t.proclaim()
	h.temporaries.mu.Lock()
	defer h.temporaries.mu.Unlock()
	h.temporaries.byAddress[t.address] = t
	return t, nil
}

// remove ends a temporary destination, which may be nil, and its consumers.
func (t *temporary) remove() {
	if t == nil {
		return
	}
	c, h := t.owner, t.owner.hub
	t.gone.Store(true)
	t.retract()
	h.temporaries.mu.Lock()
	delete(h.temporaries.byAddress, t.address)
	h.temporaries.mu.Unlock()
	if t.queue {
		_ = h.loop.Unpin(t.spec().Key) // it is pinned, and by none of its members
	}
	for l := range c.consumers {
		if l.reads == t && !l.session.ended() {
			l.session.endLink(l.handle, wire.Errorf(wire.ResourceDeleted, "temporary destination %q was deleted", t.address))
		}
	}
}

// proclaim holds the connection's output until every node knows of a new temporary destination.
func (t *temporary) proclaim() {
	c := t.owner
	if t.retract = c.hub.loop.Proclaim(t.address, func() { c.nowInForce(&t.known) }); !t.known {
		c.needGate().AwaitFlag(&t.known)
	}
}
