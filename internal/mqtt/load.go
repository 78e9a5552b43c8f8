package mqtt

import (
	"context"
	"time"

	"github.com/rotamq/rota/internal/cluster/catalog"
	"github.com/rotamq/rota/internal/cluster/shard"
	"github.com/rotamq/rota/internal/quietlog"
	"github.com/rotamq/rota/netpoll"
)

const (
	// loadsMax sessions share one query of the partitions.
	loadsMax    = 1024
	loadWaitMax = 10 * time.Second
	retryTime   = 100 * time.Millisecond
)

// A loader brings a hub's sessions in line with the catalog, one batch at a time.
type loader struct {
	wanted    map[string]bool // client IDs to look at
	batch     map[string]bool // those under way; nil between batches
	greetings map[string]chan struct{}
	retry     netpoll.Timer
}

// wake lets a greeting go on, which then finds out for itself how things stand.
func (l *loader) wake(clientID string) {
	if loaded := l.greetings[clientID]; loaded != nil {
		close(loaded)
		delete(l.greetings, clientID)
	}
}

// sessionsMoved is the catalog's OnSessions.
func (s *Server) sessionsMoved(clientIDs []string) {
	byHub := make(map[*Hub][]string)
	for _, clientID := range clientIDs {
		h := s.hubs[s.engine.LoopFor(clientID)]
		byHub[h] = append(byHub[h], clientID)
	}
	for h, moved := range byHub {
		h.sockets.Do(func() {
			for _, clientID := range moved {
				h.review(clientID)
			}
			h.proceed()
		})
	}
}

func (h *Hub) review(clientID string) {
	switch s := h.sessions[clientID]; {
	case s == nil || s.id == 0:
		h.host.wanted[clientID] = true
	case !s.hosted():
		s.reload(errMoved)
	}
}

// upToDate reports that the hub has the client's stored session, or that there is none.
func (h *Hub) upToDate(clientID string) bool {
	if s := h.sessions[clientID]; s != nil && s.id != 0 {
		return s.hosted()
	}
	stored, exists := h.options.Catalog.Session(clientID)
	return !exists || h.host.ending[stored.Owner]
}

// awaitLoad closes loaded once the hub has looked at a client ID.
func (h *Hub) awaitLoad(clientID string, loaded chan struct{}) {
	host := h.host
	host.wake(clientID) // an older greeting has lost the ID
	host.greetings[clientID] = loaded
	if h.stopping || h.leased() && h.upToDate(clientID) {
		host.wake(clientID)
		return
	}
	if !host.batch[clientID] {
		h.review(clientID)
		host.wanted[clientID] = true
	}
	h.proceed()
}

// startLoad takes the sessions that a client is waiting for first.
func (h *Hub) startLoad() {
	host := h.host
	if host.batch != nil || len(host.wanted) == 0 {
		return
	}
	host.batch = make(map[string]bool)
	pick := func(clientID string) (more bool) {
		if host.wanted[clientID] {
			delete(host.wanted, clientID)
			host.batch[clientID] = true
		}
		return len(host.batch) < loadsMax
	}
	for clientID := range host.greetings {
		if !pick(clientID) {
			break
		}
	}
	for clientID := range host.wanted {
		if len(host.batch) == loadsMax || !pick(clientID) {
			break
		}
	}
	// The catalog shows only what is committed.
	epoch := h.loop.Epoch()
	h.afterCommit(func() { h.queryHolds(epoch) })
}

// loadable returns a session that this node hosts and the hub lacks.
func (h *Hub) loadable(clientID string) (catalog.Session, bool) {
	stored, _ := h.options.Catalog.Session(clientID)
	s := h.sessions[clientID]
	return stored, stored.Here && !h.host.ending[stored.Owner] && (s == nil || s.id == 0)
}

func (h *Hub) queryHolds(epoch uint64) {
	var owners []uint64
	tenures := make(map[string]uint64)
	for clientID := range h.host.batch {
		if stored, ok := h.loadable(clientID); ok {
			owners, tenures[clientID] = append(owners, stored.Owner), stored.Tenure
		}
	}
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), loadWaitMax)
		defer cancel()
		var holds []shard.Hold
		var err error
		if len(owners) > 0 {
			holds, err = h.options.Shards.Holds(ctx, owners...)
		}
		byOwner := make(map[uint64][]shard.Hold)
		for _, hold := range holds {
			byOwner[hold.Owner] = append(byOwner[hold.Owner], hold)
		}
		h.sockets.Do(func() { h.finishLoad(epoch, tenures, byOwner, err) })
	}()
}

func (h *Hub) finishLoad(epoch uint64, tenures map[string]uint64, holds map[uint64][]shard.Hold, err error) {
	host, batch := h.host, h.host.batch
	if host.batch = nil; h.stopping {
		return
	}
	sameEpoch := h.leasedIn(epoch)
	if err != nil && sameEpoch {
		h.log.Warn("could not load sessions, and will try again", "sessions", len(tenures), "cause", err)
	}
	failed := false
	for clientID := range batch {
		switch stored, loadable := h.loadable(clientID); {
		case host.wanted[clientID]: // something has happened to it since
		case !loadable && sameEpoch:
			host.wake(clientID)
		case err == nil && sameEpoch && stored.Tenure == tenures[clientID] && h.load(stored, holds[stored.Owner]):
			host.wake(clientID)
		default:
			host.wanted[clientID], failed = true, true
		}
	}
	if failed {
		h.sockets.Schedule(&host.retry, retryTime)
	} else {
		h.proceed()
	}
}

// load puts a session in memory, as a restart would. It fails if the engine is behind the catalog.
func (h *Hub) load(stored catalog.Session, holds []shard.Hold) bool {
	if clean := h.sessions[stored.ClientID]; clean != nil {
		clean.conn.expel(errShadows) // it was admitted without the majority
	}
	s := h.newSession(stored.ClientID)
	r, err := decodeRecord(stored.Record)
	if err != nil {
		h.log.Warn("ending a session that cannot be read", "client", quietlog.Clip(s.clientID), "cause", err)
	}
	if err := s.restore(stored.Owner, r); err != nil {
		h.logLostWill(s.clientID, err)
	}
	s.takeUp(stored.Tenure)
	for _, share := range stored.Shares {
		if !s.loadShare(share) {
			s.unload()
			return false
		}
	}
	for _, hold := range latestHolds(holds, h.host.journal.Resolve) {
		s.restoreHold(hold.Slot, hold.Note, hold.Size)
	}
	s.startClocks()
	return true
}

func (s *session) loadShare(share catalog.Share) bool {
	if _, options, ok := decodeShare(share.Record); ok {
		if member := s.consumer.Resume(share.Queue, options); member != nil {
			s.subscriptions.add(share.Filter, member)
			return true
		}
		if r := s.hub.options.Catalog.Record(share.Queue); r.Definition != nil && !r.Ended {
			return false
		}
	}
	s.logLostSubscription(share.Filter)
	s.eraseSubscription(share.Filter)
	return true
}

// latestHolds takes one owner's holds by slot, and leaves one for each. A slot has more
// if its packet ID was used again, and a crash lost the release in another partition.
func latestHolds(holds []shard.Hold, resolve func(keep, stale shard.Hold)) (latest []shard.Hold) {
	for len(holds) > 0 {
		keep, n := 0, 1
		for ; n < len(holds) && holds[n].Slot == holds[0].Slot; n++ {
			if int32(sequenceOf(holds[n].Note)-sequenceOf(holds[keep].Note)) > 0 {
				keep = n
			}
		}
		for i, stale := range holds[:n] {
			if i != keep {
				resolve(holds[keep], stale)
			}
		}
		latest, holds = append(latest, holds[keep]), holds[n:]
	}
	return latest
}
