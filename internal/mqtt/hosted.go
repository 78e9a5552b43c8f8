package mqtt

import "github.com/rotamq/rota/internal/mqtt/packet"

// hostedOverhead is what a stored session costs in addition in a cluster.
const hostedOverhead = 160

// takeUp makes a session that has its ID one of the host's.
func (s *session) takeUp(tenure uint64) {
	h, clientID, owner := s.hub, s.clientID, s.id
	h.host.tenures[s] = tenure
	h.engine.ChargeState(hostedOverhead)
	h.loop.SetRefuser(owner, func() { h.takeRefused(clientID, owner) })
}

func (s *session) putDown() {
	delete(s.hub.host.tenures, s)
	s.hub.engine.ChargeState(-hostedOverhead)
}

// enterCatalog gives a session its ID and its first record.
func (s *session) enterCatalog() {
	h := s.hub
	s.id = h.options.Shards.NewOwner(s.clientID)
	s.takeUp(0)
	s.save()
	h.afterCommit(func() {
		if stored, _ := h.options.Catalog.Session(s.clientID); h.sessions[s.clientID] == s && stored.Owner == s.id {
			h.host.tenures[s] = stored.Tenure
		}
	})
}

// leaveCatalog is the last step of a session's end.
func (s *session) leaveCatalog() {
	h, owner := s.hub, s.id
	s.putDown()
	h.loop.AwaitCatalog(h.options.Catalog.DeleteSession(s.clientID))
	h.host.ending[owner] = true
	epoch := h.loop.Epoch()
	h.afterCommit(func() {
		delete(h.host.ending, owner)
		// A deletion that was lost with the lease leaves the owner to be loaded again.
		if h.loop.SetRefuser(owner, nil); !h.leasedIn(epoch) {
			h.host.wanted[s.clientID] = true
			h.proceed()
		}
	})
}

// hosted reports that the catalog has not given a stored session to another node since it was loaded.
func (s *session) hosted() bool {
	tenure := s.hub.host.tenures[s]
	if tenure == 0 {
		return true
	}
	stored, _ := s.hub.options.Catalog.Session(s.clientID)
	return stored.Here && stored.Tenure == tenure
}

// reload drops a stored session, to be loaded again if it is this node's. Hub.proceed must follow.
func (s *session) reload(why *packet.Error) {
	h := s.hub
	h.abortClosing(s.id, why)
	if c := s.conn; c != nil {
		c.silence(why)
		c.closeAnd((*session).unload)
	} else {
		s.unload()
	}
	h.host.wanted[s.clientID] = true
}

// unload takes an offline session out of memory, and changes nothing that is stored.
func (s *session) unload() {
	h := s.hub
	for _, sub := range s.subscriptions.list {
		if s.persistent {
			sub.member.Abandon()
		} else {
			sub.member.Unsubscribe()
		}
	}
	if s.will != nil && s.will.claimed {
		s.publishWill()
	}
	s.setWill(nil)
	h.loop.SetRecaller(s.id, nil)
	h.loop.SetRefuser(s.id, nil)
	h.host.journal.Forget(s.id)
	s.putDown()
	s.forget()
}

// fireHosted is Fire for a persistent session in a cluster. The catalog and the
// partitions commit apart, and another node may fetch the session at any moment,
// so each step waits for the one before.
func (s *session) fireHosted() {
	h := s.hub
	expired := s.timeLeft(s.expiry) <= 0
	willDue := s.will != nil && (expired || s.timeLeft(s.will.delay) <= 0)
	switch {
	case !expired && !willDue:
		s.schedule()
	case !h.leased() || !s.hosted(): // it is about to be unloaded
	case willDue:
		s.publishWill()
		s.ifIdleAfterCommit(func() {
			s.save()
			s.fireHosted()
		})
	default:
		// Once this is committed no node resumes it, so its holds may go.
		s.expiry = 0
		s.save()
		s.ifIdleAfterCommit(s.end)
	}
}

func (s *session) ifIdleAfterCommit(next func()) {
	h := s.hub
	h.afterCommit(func() {
		if h.sessions[s.clientID] == s && s.conn == nil && h.leased() && s.hosted() {
			next()
		}
	})
}
