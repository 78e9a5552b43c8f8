package catalog

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/rotamq/rota/internal/cluster/codec"
)

// A Session is what the cluster keeps of an MQTT session, apart from its holds.
// Its records are never changed.
type Session struct {
	ClientID string
	Owner    uint64 // of its holds
	Record   []byte
	Shares   []Share
	// Here says that this node hosts it. Tenure rises each time that it moves.
	Here   bool
	Tenure uint64
}

// A Share is a session's part in a subscription, which it keeps alive.
type Share struct {
	Filter string
	Queue  uint64
	Record []byte
}

func (s Share) cost() int { return shareOverhead + len(s.Filter) + len(s.Record) }

type session struct {
	owner, host, tenure uint64
	record              []byte
	shares              map[string]Share
}

// SaveSession makes or replaces a session's record. Like the other changes to a
// session, it is ignored if another node hosts that.
func (c *Catalog) SaveSession(clientID string, owner uint64, record []byte) (ticket uint64) {
	return c.command(func(e *codec.Encoder) {
		e.Numbers(opSaveSession)
		e.Text(clientID)
		e.Numbers(owner)
		e.Field(record)
	})
}

// DeleteSession also drops its shares, and ends its unshared subscriptions.
func (c *Catalog) DeleteSession(clientID string) (ticket uint64) {
	return c.command(func(e *codec.Encoder) {
		e.Numbers(opDeleteSession)
		e.Text(clientID)
	})
}

// SaveShare makes or replaces the share for a filter.
func (c *Catalog) SaveShare(clientID, filter string, queue uint64, record []byte) (ticket uint64) {
	return c.command(func(e *codec.Encoder) {
		e.Numbers(opSaveShare)
		e.Text(clientID)
		encodeShare(e, Share{filter, queue, record})
	})
}

func encodeShare(e *codec.Encoder, s Share) {
	e.Text(s.Filter)
	e.Numbers(s.Queue)
	e.Field(s.Record)
}

// DeleteShare drops one, if it exists.
func (c *Catalog) DeleteShare(clientID, filter string) (ticket uint64) {
	return c.command(func(e *codec.Encoder) {
		e.Numbers(opDeleteShare)
		e.Text(clientID)
		e.Text(filter)
	})
}

// Session returns what is committed, without this node's commands under way.
func (c *Catalog) Session(clientID string) (Session, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.state.sessions[clientID]
	if s == nil {
		return Session{}, false
	}
	shares := slices.SortedFunc(maps.Values(s.shares), func(a, b Share) int { return cmp.Compare(a.Filter, b.Filter) })
	return Session{clientID, s.owner, s.record, shares, s.host == c.self, s.tenure}, true
}

// Fetch returns once this node hosts the session, if there is one, and the
// engine has its subscriptions. The caller must hold the client ID.
func (c *Catalog) Fetch(ctx context.Context, clientID string) error {
	c.mu.Lock()
	epoch, s := c.Epoch(), c.state.sessions[clientID]
	elsewhere, mark := s != nil && s.host != c.self, c.marks
	c.mu.Unlock()
	if !elsewhere {
		return c.await(ctx, epoch, func() bool { return s == nil || c.reflected.mark >= mark })
	}
	ticket := c.command(func(e *codec.Encoder) {
		e.Numbers(opFetch)
		e.Text(clientID)
	})
	return c.await(ctx, epoch, func() bool { return c.reflectedTicket >= ticket })
}

// hosted lists this node's sessions. It needs the lock.
func (c *Catalog) hosted() (clientIDs []string) {
	for clientID, s := range c.state.sessions {
		if s.host == c.self {
			clientIDs = append(clientIDs, clientID)
		}
	}
	return clientIDs
}

// OnSessions must come before the group starts. moved is told of the sessions
// that have come to this node or left it, and at each new epoch of all that it
// hosts, once the engine has their subscriptions. It must not block.
func (c *Catalog) OnSessions(moved func(clientIDs []string)) { c.onSessions = moved }

// ImportSessions saves sessions that no node has in memory, and offers them to OnSessions.
func (c *Catalog) ImportSessions(ctx context.Context, sessions []Session) error {
	var clientIDs []string
	for _, s := range sessions {
		c.SaveSession(s.ClientID, s.Owner, s.Record)
		for _, share := range s.Shares {
			c.SaveShare(s.ClientID, share.Filter, share.Queue, share.Record)
		}
		clientIDs = append(clientIDs, s.ClientID)
	}
	err := c.Sync(ctx)
	if err == nil {
		c.onSessions(clientIDs)
	}
	return err
}

// HasOwner reports whether a session has that owner ID.
func (c *Catalog) HasOwner(owner uint64) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.state.owners[owner]
}

func (c *change) hosted(clientID string) *session {
	if s := c.sessions[clientID]; s != nil && s.host == c.Node {
		return s
	}
	return nil
}

func (s *state) addSession(clientID string, added *session) {
	s.sessions[clientID], s.owners[added.owner] = added, true
	s.bytes += sessionOverhead + len(clientID) + len(added.record)
}

func (c *change) saveSession(clientID string, owner uint64, record []byte) {
	if s := c.hosted(clientID); s != nil {
		delete(c.owners, s.owner)
		c.bytes += len(record) - len(s.record)
		s.owner, s.record, c.owners[owner] = owner, record, true
	} else if c.sessions[clientID] == nil {
		c.addSession(clientID, &session{owner: owner, host: c.Node, tenure: c.newTenure(), record: record})
	}
}

func (c *change) deleteSession(clientID string) {
	s := c.hosted(clientID)
	if s == nil {
		return
	}
	for filter := range s.shares {
		c.deleteShare(clientID, filter)
	}
	for queue := range c.bySession[clientID] {
		c.end(queue, c.subscriptions[queue])
	}
	c.bytes -= sessionOverhead + len(clientID) + len(s.record)
	delete(c.sessions, clientID)
	delete(c.owners, s.owner)
}

func (s *state) addShare(to *session, share Share) {
	if to.shares == nil {
		to.shares = map[string]Share{}
	}
	to.shares[share.Filter] = share
	s.shares[share.Queue]++
	s.bytes += share.cost()
}

func (c *change) saveShare(clientID string, share Share) {
	if s := c.hosted(clientID); s != nil {
		c.deleteShare(clientID, share.Filter)
		c.addShare(s, share)
	}
}

func (c *change) deleteShare(clientID, filter string) {
	s := c.hosted(clientID)
	if s == nil {
		return
	}
	if share, ok := s.shares[filter]; ok {
		delete(s.shares, filter)
		c.bytes -= share.cost()
		if c.shares[share.Queue]--; c.shares[share.Queue] == 0 {
			delete(c.shares, share.Queue)
			c.touch(share.Queue)
		}
	}
}

// move gives a session, and its unshared subscriptions, to another host.
func (c *change) move(clientID string, host uint64) {
	s := c.sessions[clientID]
	if s == nil || s.host == host {
		return
	}
	c.news.hosts[clientID] = append(c.news.hosts[clientID], s.host, host)
	for _, queue := range slices.Sorted(maps.Keys(c.bySession[clientID])) {
		sub := c.subscriptions[queue]
		c.setAttendance(queue, s.host, 0)
		if c.setHome(queue, sub, host); c.shares[queue] == 0 {
			c.end(queue, sub) // its node died before the SUBACK
		}
	}
	s.host, s.tenure = host, c.newTenure()
}
