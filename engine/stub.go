package engine

// Advertise implements Remote.
func (p *Peer) Advertise(a Advert) {
	var err error
	switch a.Kind {
	case AdvertInterest, AdvertFullGroup:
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

func (e *Engine) compile(selector string) (Selector, error) {
	if selector == "" {
		return nil, nil
	}
	return e.options.CompileSelector(selector)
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
	if s.refuses.Store(a.Refuses); a.Full {
		s.full.Store(true)
		p.full[a.ID] = s
	} else if s.full.Load() {
		delete(p.full, a.ID)
		s.admitAgain()
	}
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
	if a.Kind == AdvertFullGroup {
		s.key = a.Key
		p.withReplica(a.Key, func(replica *subscription) { replica.part.homeFull.Store(s) })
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
		p.withReplica(s.key, func(replica *subscription) { replica.part.homeFull.CompareAndSwap(s, nil) })
	}
	s.refuses.Store(false)
	s.admitAgain()
	s.closed.Store(true)
	e.dropping.Delete(s)
}

func (p *Peer) withReplica(key Key, f func(*subscription)) {
	e := p.loop.engine
	e.mu.Lock()
	defer e.mu.Unlock()
	if s := e.shared[sharedKey{Key: key}]; s != nil && s.spans() {
		f(s)
	}
}
