package engine_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/rotamq/rota/engine"
)

// A mesh is several engines, whose sessions are queues that a seed interleaves.
type mesh struct {
	checker
	random *rand.Rand
	nodes  []*world
	wires  []*wire
	users  []*user
	posts  int
}

// A wire is one direction of a session, and the Remote of the node that sends on it.
type wire struct {
	from, to      int
	host          *host
	peer          *engine.Peer // the receiver's
	data, control []func()
	crossed       int // messages, each once
	serials       map[uint64]bool
}

func newMesh(t failer, seed uint64, loops int, routing engine.Routing, adjust ...func(*engine.Options)) *mesh {
	m := &mesh{checker: checker{t}, random: rand.New(rand.NewPCG(seed, 0))}
	for i := range 3 {
		w := newWorld(t, loops, append([]func(*engine.Options){func(o *engine.Options) {
			o.Cluster = &engine.ClusterOptions{Routing: routing, Born: uint64(i)}
		}}, adjust...)...)
		w.random, m.nodes = m.random, append(m.nodes, w)
		for j := range i {
			m.connect(i, j)
		}
	}
	m.settle()
	return m
}

func (m *mesh) connect(a, b int) {
	pair := []*wire{{from: a, to: b}, {from: b, to: a}}
	for i, w := range pair {
		w.host, w.serials = m.nodes[w.to].hosts[w.from%len(m.nodes[w.to].hosts)], map[uint64]bool{}
		w.host.Wake()
		var err error
		if w.peer, err = w.host.AddPeer(fmt.Sprint(w.from), uint64(w.from), pair[1-i]); err != nil {
			m.Fatalf("%v", err)
		}
	}
	m.wires = append(m.wires, pair...)
}

// isolate ends a node's sessions.
func (m *mesh) isolate(node int) {
	m.cut(func(w *wire) bool { return w.from == node || w.to == node })
}

func (m *mesh) cut(picks func(*wire) bool) {
	m.wires = slices.DeleteFunc(m.wires, func(w *wire) bool {
		ends := picks(w)
		if ends {
			w.host.Wake()
			w.peer.Close(0)
		}
		return ends
	})
}

func (m *mesh) step() bool {
	for _, i := range m.random.Perm(len(m.nodes) + 2*len(m.wires)) {
		if i < len(m.nodes) {
			if m.nodes[i].step() {
				return true
			}
			continue
		}
		w := m.wires[(i-len(m.nodes))/2]
		if queue := []*[]func(){&w.data, &w.control}[(i-len(m.nodes))%2]; len(*queue) > 0 {
			call := (*queue)[0]
			*queue = (*queue)[1:]
			w.host.Wake()
			call()
			return true
		}
	}
	return false
}

func (m *mesh) settle() {
	for steps := 0; m.step(); steps++ {
		if steps > 1000000 {
			m.Fatalf("the nodes never come to rest")
		}
	}
}

func (m *mesh) tick(count int) {
	for range count {
		for _, w := range m.nodes {
			w.now = w.now.Add(tickInterval)
			for _, h := range w.hosts {
				h.tick()
			}
		}
		m.settle()
	}
}

func (m *mesh) crossedTo(node int) (n int) {
	for _, w := range m.wires {
		if w.to == node {
			n += w.crossed
		}
	}
	return n
}

func (w *wire) carry(m *engine.Message, call func(*engine.Message)) {
	if !w.serials[m.Serial()] {
		w.crossed++
	}
	w.serials[m.Serial()] = m.Serial() != 0
	data := append(m.AppendHead(nil), m.Payload...)
	w.data = append(w.data, func() {
		var arrived engine.Message
		if err := arrived.Decode(data); err != nil {
			panic(err)
		}
		call(&arrived)
		clear(data)
	})
}

func (w *wire) Forward(m *engine.Message, reach engine.Reach) {
	w.carry(m, func(m *engine.Message) { w.peer.Forward(m, reach) })
}

func (w *wire) Lend(l engine.Lending, m *engine.Message) {
	w.carry(m, func(m *engine.Message) { w.peer.Lend(l, m) })
}

func (w *wire) tell(call func())          { w.control = append(w.control, call) }
func (w *wire) Advertise(a engine.Advert) { w.tell(func() { w.peer.Advertise(a) }) }
func (w *wire) Withdraw(id uint64)        { w.tell(func() { w.peer.Withdraw(id) }) }
func (w *wire) Mark(version uint64)       { w.tell(func() { w.peer.Mark(version) }) }
func (w *wire) Confirm(version uint64)    { w.tell(func() { w.peer.Confirm(version) }) }
func (w *wire) Waiting(id uint64)         { w.tell(func() { w.peer.Waiting(id) }) }
func (w *wire) Evict(id uint64)           { w.tell(func() { w.peer.Evict(id) }) }
func (w *wire) Drain(id, token uint64)    { w.tell(func() { w.peer.Drain(id, token) }) }

func (w *wire) Drained(token uint64) {
	w.data = append(w.data, func() { w.peer.Drained(token) })
}

func (w *wire) Settle(token uint32, outcome engine.Outcome) {
	w.tell(func() { w.peer.Settle(token, outcome) })
}

// A user is a client of one node, with at most one subscription.
type user struct {
	*mesh
	id        string
	host      *host
	consumer  engine.Consumer
	publisher engine.Publisher
	member    *engine.Member
	inForce   bool
	evicted   bool
	paused    bool
	unacked   []receipt
	got       []int
	accepted  []int
	inspect   func(u *user, d *engine.Delivery)
}

type receipt struct {
	engine.Receipt
	number int
	topic  string
}

func (m *mesh) newUser(node, window int) *user {
	u := &user{mesh: m, id: fmt.Sprint("u", len(m.users))}
	u.host = m.nodes[node].hosts[len(m.users)%len(m.nodes[node].hosts)]
	u.host.InitConsumer(&u.consumer, u.id, u)
	u.consumer.Grant(window)
	u.consumer.SetBlocked(false)
	u.publisher = engine.Publisher{ClientID: u.id, Source: u}
	m.users = append(m.users, u)
	return u
}

func groupSpec(name string, dispatch engine.Dispatch) engine.Spec {
	return engine.Spec{Key: engine.Key{Owner: engine.OwnerGroups, Name: name}, Filter: "t/#", Shared: true, Terms: engine.Terms{Dispatch: dispatch}}
}

func (u *user) join(spec engine.Spec) *user {
	u.host.Wake()
	if !spec.Shared {
		spec.Key = engine.Key{Owner: u.id, Name: spec.Filter}
	}
	var err error
	options := engine.MemberOptions{MaxQoS: 1}
	if u.member, err = u.consumer.Subscribe(spec, options); err == nil {
		err = u.member.Attach(options, func() { u.inForce = true })
	}
	u.expect(err == nil, "%s cannot join: %v", u.id, err)
	return u
}

func (u *user) leave() {
	if u.host.Wake(); u.member != nil {
		u.member.Unsubscribe()
		u.member, u.inForce = nil, false
	}
	for len(u.unacked) > 0 {
		u.answer(engine.Failed)
	}
}

func (u *user) Resume() { u.paused = false }

func (u *user) Evict(error) {
	u.evicted = true
	u.leave()
}

func (u *user) Deliver(d *engine.Delivery) engine.Outcome {
	u.expect(u.member != nil && d.Member.Is(u.member), "%s got a message after it left", u.id)
	if u.inspect != nil {
		u.inspect(u, d)
	}
	u.got = append(u.got, numberOf(d.Message))
	u.unacked = append(u.unacked, receipt{d.Receipt(), numberOf(d.Message), string(d.Message.Topic)})
	return engine.Unsettled
}

func (u *user) answer(outcome engine.Outcome) {
	u.host.Wake()
	r := u.unacked[0]
	if u.unacked = u.unacked[1:]; outcome == engine.Accepted {
		u.accepted = append(u.accepted, r.number)
	}
	u.consumer.Settle(r.Receipt, outcome)
	u.consumer.Grant(1)
}

// publish reports false if the publisher is paused.
func (u *user) publish(topic string, spread engine.Spread) bool {
	u.host.Wake()
	m := &engine.Message{Topic: []byte(topic), Payload: binary.BigEndian.AppendUint32(nil, uint32(u.posts)), QoS: 1, Delivery: spread}
	status, _ := u.host.Publish(&u.publisher, m)
	if u.paused = status == engine.Paused; !u.paused {
		u.posts++
	}
	return !u.paused
}

// drain has those users, or else all, accept until they get nothing more.
func (m *mesh) drain(users ...*user) {
	if users == nil {
		users = m.users
	}
	for more := true; more; {
		m.settle()
		more = false
		for _, u := range users {
			for ; len(u.unacked) > 0; more = true {
				u.answer(engine.Accepted)
			}
		}
	}
}

// end removes every user and session, after which nothing may be left.
func (m *mesh) end() {
	for _, u := range m.users {
		u.leave()
		u.host.Withdraw(&u.publisher)
	}
	m.settle()
	for _, w := range m.nodes {
		w.end()
	}
	for node, w := range m.nodes {
		m.isolate(node)
		w.end()
	}
}
