package engine

// A stub stands in this node's routes for what another node has advertised.

// Advertise implements Remote.
func (p *Peer) Advertise(a Advert) {
	var err error
	switch a.Kind {
	case AdvertInterest, AdvertReplica:
		err = p.updateStub(a)
	case AdvertMember:
		err = p.updateProxy(a)
	case AdvertName:
		if _, known := p.names[a.ID]; !known {
			p.names[a.ID] = a.Key.Name
			p.countName(a.Key.Name, 1)
		}
	}
	if err != nil {
		p.loop.engine.log.Warn("cannot route to a subscription of another node", "node", p.name, "cause", err)
	}
}

// Withdraw implements Remote.
func (p *Peer) Withdraw(id uint64) {
	if s := p.stubs[id]; s != nil {
		p.removeStub(id, s)
	}
	delete(p.early, id)
	if x := p.proxies[id]; x != nil {
		delete(p.proxies, id)
		x.leave()
	}
	if name, known := p.names[id]; known {
		delete(p.names, id)
		p.countName(name, -1)
	}
}

func (p *Peer) countName(name string, change int) {
	t := &p.loop.cluster.adverts
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.names[name] += change; t.names[name] == 0 {
		delete(t.names, name)
	}
}

func (p *Peer) updateStub(a Advert) (err error) {
	s := p.stubs[a.ID]
	if s == nil {
		if s, err = p.addStub(a); err != nil {
			return err
		}
	}
	s.part.count.Store(a.Count)
	presence := hasConsumer
	if a.MaxQoS > 0 {
		presence |= keepsQoS
	}
	s.presence.Store(uint32(presence))
	s.stuck.Store(a.Stuck)
	if s.refuses.Store(a.Refuses); a.Full {
		s.full.Store(true)
		p.full[a.ID] = s
	} else if s.full.Load() {
		delete(p.full, a.ID)
		s.admitAgain()
	}
	p.tellReplica(s)
	return nil
}

func (p *Peer) addStub(a Advert) (*subscription, error) {
	e := p.loop.engine
	selector, err := e.compile(a.Selector)
	if err != nil {
		return nil, err
	}
	s := &subscription{loop: p.loop, key: p.relay.key, filter: a.Filter, slot: -1, part: &part{peer: p}}
	s.sieve = newSieve(definition{Spec: Spec{Filter: a.Filter, Selector: selector, QoSFilter: a.QoSFilter}})
	p.stubs[a.ID] = s
	if a.Kind == AdvertReplica {
		s.key = a.Key
		p.replicas[a.Key]++
	} else {
		s.presence.Store(uint32(hasConsumer))
		e.routes.Insert(s.filter, s)
		e.joins.Add(1)
	}
	e.stateBytes.Add(s.cost())
	return s, nil
}

func (p *Peer) removeStub(id uint64, s *subscription) {
	delete(p.stubs, id)
	delete(p.full, id)
	e := p.loop.engine
	e.stateBytes.Add(-s.cost())
	if !e.routes.Remove(s.filter, s) {
		if p.replicas[s.key]--; p.replicas[s.key] <= 0 {
			delete(p.replicas, s.key)
		}
	}
	s.refuses.Store(false)
	s.admitAgain()
	s.closed.Store(true)
	p.tellReplica(s)
	e.dropping.Delete(s)
}

// tellReplica passes the state of a stub, if that is a replica's, to this node's replica.
func (p *Peer) tellReplica(stub *subscription) {
	if !spansCluster(stub.key) {
		return
	}
	e := p.loop.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	s := e.shared[sharedKey{Key: stub.key}]
	if s == nil || !s.spans() {
		return
	}
	if !stub.full.Load() {
		s.part.fullElsewhere.CompareAndSwap(stub, nil)
	} else if p == e.cluster.home.Load() || s.part.fullElsewhere.Load() == nil {
		s.part.fullElsewhere.Store(stub)
	}
	if s.homed() && p.replicas[stub.key] == 0 {
		s.part.lacking.add(p.slot)
	} else if s.homed() {
		s.part.lacking.remove(p.slot)
	}
}
