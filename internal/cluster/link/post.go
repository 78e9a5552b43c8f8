package link

import "bytes"

// OnPost sets the handler of a service's posts, which may keep the payload. A
// node's posts are handled one at a time, so it should return promptly. Posts
// for a service without a handler are dropped.
func (m *Mesh) OnPost(service uint8, handle func(from uint64, payload []byte)) {
	m.postHandlers[service].Store(&handle)
}

// Post sends a copy of payload, and never waits. Posts keep their order, but any
// may be lost. It returns false if this one was dropped: there is no connection
// to the node, or too much is on its way.
func (m *Mesh) Post(to uint64, service uint8, payload []byte) bool {
	p := m.peer(to)
	if p == nil || len(payload) >= MaxBatch {
		return false
	}
	s := p.lanes[forPosts].session.Load()
	if s == nil || !s.Stats().Connected || s.Full(Data) {
		return false
	}
	b := newBatch(1 + len(payload))
	b.B = append(append(b.B, service), payload...)
	s.Send(Data, b)
	return true
}

// deliverPosts polls the posts' session, whose Data is a service and a payload,
// and whose Control asks for callbacks.
func (p *peer) deliverPosts() {
	for {
		select {
		case <-p.ctx.Done():
			return
		case <-p.posted:
		}
		for s := p.lanes[forPosts].session.Load(); s != nil; {
			if b := s.Poll(Control); b != nil {
				p.callBack(b.B)
				s.Done(Control, b)
			} else if b := s.Poll(Data); b != nil {
				p.deliver(b.B)
				s.Done(Data, b)
			} else {
				break
			}
		}
	}
}

func (p *peer) deliver(post []byte) {
	if len(post) == 0 {
		return
	}
	if handle := p.mesh.postHandlers[post[0]].Load(); handle != nil {
		(*handle)(p.node().ID, bytes.Clone(post[1:]))
	}
}
