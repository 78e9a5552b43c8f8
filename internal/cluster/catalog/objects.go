package catalog

import (
	"context"

	"github.com/rotamq/rota/internal/cluster/codec"
)

// Objects returns the configuration objects, which are read-only, and their version.
func (c *Catalog) Objects() (objects map[string][]byte, version uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.objects, c.state.versions.objects
}

// ChangeObjects makes all the changes, if the objects still have that version.
// An empty value deletes. After an error they may or may not have been made.
// One call may be under way at a time.
func (c *Catalog) ChangeObjects(ctx context.Context, version uint64, changes map[string][]byte) (applied bool, _ error) {
	c.mu.Lock()
	epoch, token := c.Epoch(), c.tickets+1
	ticket := c.add(0, func(e *codec.Encoder) {
		e.Numbers(opObjects, version, token, uint64(len(changes)))
		for key, value := range changes {
			e.Text(key)
			e.Field(value)
		}
	})
	c.mu.Unlock()
	err := c.await(ctx, epoch, func() bool {
		self := c.state.nodes[c.self]
		applied = self != nil && self.objectsToken == token
		return c.reflectedTicket >= ticket
	})
	return applied && err == nil, err
}

// OnObjects must come before the group starts. apply puts Objects in force. It is
// called on a goroutine of its own, one call at a time: after they change, before
// Epoch takes a new value, and again once it has. It may block, but not on Sync.
func (c *Catalog) OnObjects(apply func()) { c.onObjects = apply }

// refreshObjects needs the lock.
func (c *Catalog) refreshObjects() {
	epoch, version := c.epoch, c.state.versions.objects
	if c.objectsBusy || !c.objectsStale && version == c.reflected.objects {
		return
	}
	c.objectsBusy, c.objectsStale = true, false
	go func() {
		c.onObjects()
		c.mu.Lock()
		defer c.mu.Unlock()
		c.objectsBusy, c.objectsEpoch, c.reflected.objects = false, epoch, version
		c.advance()
		c.group.Wake()
	}()
}
