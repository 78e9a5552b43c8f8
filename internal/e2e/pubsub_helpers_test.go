package e2e

import (
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/eclipse/paho.golang/packets"
	"github.com/eclipse/paho.golang/paho"
	"github.com/eclipse/paho.golang/paho/session/state"
	mqtt "github.com/eclipse/paho.mqtt.golang"

	"github.com/rotamq/rota/internal/e2e/rig"
)

const (
	toAny       = "rota_delivery=any"
	toAll       = "rota_delivery=all"
	withNotice  = "rota_notify=true"
	deadLetters = "$durable/dead/$SYS/failed/#"
)

// A pubSub is a broker with a publisher.
type pubSub struct {
	*rig.Broker
	t         *testing.T
	publisher *rig.Paho5
}

func startPubSub(t *testing.T, flags ...string) *pubSub {
	t.Helper()
	return configurePubSub(t, "", flags...)
}

func configurePubSub(t *testing.T, file string, flags ...string) *pubSub {
	t.Helper()
	t.Parallel()
	b := rig.StartConfig(t, "shutdown_timeout = '200ms'\n"+file, flags...)
	return &pubSub{b, t, b.Paho5("publisher")}
}

// reopen starts a broker that has ended, with another number of loops.
func (s *pubSub) reopen(loops int) {
	s.Flags = append(s.Flags, "--loops", strconv.Itoa(loops))
	s.Restart()
	s.publisher = s.Paho5("publisher")
}

// userProperties takes each as NAME=VALUE.
func userProperties(all []string) (properties paho.UserProperties) {
	for _, pair := range all {
		name, value, _ := strings.Cut(pair, "=")
		properties.Add(name, value)
	}
	return properties
}

func pahoMessage(topic string, qos byte, payload string, properties ...string) *paho.Publish {
	return &paho.Publish{Topic: topic, QoS: qos, Payload: []byte(payload), Properties: &paho.PublishProperties{User: userProperties(properties)}}
}

// withProperties is for bulk, which a raw client sends faster.
func (s sequence) withProperties(properties ...string) sequence {
	return func(n int) rig.Packet {
		p := s(n)
		p.Props.User = append(p.Props.User, userProperties(properties).ToPacketProperties()...)
		return p
	}
}

func (s *pubSub) publish(topic, payload string, properties ...string) {
	s.t.Helper()
	s.publisher.PubWith(pahoMessage(topic, 1, payload, properties...))
}

// publishEach sends each word of payloads.
func (s *pubSub) publishEach(topic, payloads string, properties ...string) {
	s.t.Helper()
	for payload := range strings.FieldsSeq(payloads) {
		s.publish(topic, payload, properties...)
	}
}

// publishBrief sends a message that lives for a second.
func (s *pubSub) publishBrief(topic, payload string, properties ...string) {
	s.t.Helper()
	p := pahoMessage(topic, 1, payload, properties...)
	p.Properties.MessageExpiry = new(uint32(1))
	s.publisher.PubWith(p)
}

func (s *pubSub) awaitSubscriptions(want int) {
	s.t.Helper()
	s.WaitMetric(want, "rota_subscriptions")
}

func (s *pubSub) drained() bool {
	return s.Metric(storeBacklog) == 0 && s.Metric("rota_messages_queued") == 0
}

// expectNoMore requires that every backlog empties, and that members get nothing further.
func (s *pubSub) expectNoMore(members ...*pahoMember) {
	s.t.Helper()
	rig.Eventually(s.t, "every backlog to be empty", s.drained)
	for _, m := range members {
		m.quiet()
	}
}

// A pahoMember is a Paho client that acknowledges only when it is told to.
type pahoMember struct {
	*rig.Paho5
	t       *testing.T
	conn    net.Conn
	session *state.State
}

type connectOption = func(*paho.Connect, *paho.ClientConfig)

func keptSession(c *paho.Connect, _ *paho.ClientConfig) {
	c.CleanStart, c.Properties.SessionExpiryInterval = false, new(uint32(3600))
}

func keptSession3(o *mqtt.ClientOptions) { o.SetCleanSession(false) }

func roomFor(messages uint16) connectOption {
	return func(c *paho.Connect, _ *paho.ClientConfig) { c.Properties.ReceiveMaximum = &messages }
}

func (s *pubSub) connect(id string, options ...connectOption) *pahoMember {
	s.t.Helper()
	m := &pahoMember{t: s.t, session: state.NewInMemory()}
	m.Paho5 = s.Paho5(id, append(options, func(_ *paho.Connect, config *paho.ClientConfig) {
		// Paho's own Ack would wait for a tick, and for all earlier messages.
		config.EnableManualAcknowledgment, config.SendAcksInterval = true, time.Hour
		config.Session, m.conn = m.session, config.Conn
	})...)
	return m
}

// join connects a clean session and subscribes at QoS 1.
func (s *pubSub) join(id, filter string, options ...string) *pahoMember {
	s.t.Helper()
	return s.connect(id).subscribe(filter, 1, options...)
}

// declare leaves a named durable without a consumer.
func (s *pubSub) declare(filter string, options ...string) {
	s.t.Helper()
	s.join("founder", filter, options...).leave()
}

func (m *pahoMember) subscribe(filter string, qos byte, options ...string) *pahoMember {
	m.t.Helper()
	m.SubWith(paho.SubscribeOptions{Topic: filter, QoS: qos}, &paho.SubscribeProperties{User: userProperties(options)})
	return m
}

// refuses wants a SUBSCRIBE refused, with a reason string that holds cause.
func (m *pahoMember) refuses(cause, filter string, options ...string) {
	m.t.Helper()
	ack, err := m.Subscribe(m.t.Context(), &paho.Subscribe{
		Subscriptions: []paho.SubscribeOptions{{Topic: filter, QoS: 1}},
		Properties:    &paho.SubscribeProperties{User: userProperties(options)},
	})
	if ack == nil || ack.Reasons[0] < codeUnspecified || !strings.Contains(ack.Properties.ReasonString, cause) {
		m.t.Errorf("%.60q with %.60q: want a refusal about %q, got %v", filter, options, cause, err)
	}
}

// unsubscribe returns the reason string.
func (m *pahoMember) unsubscribe(filter string) string {
	m.t.Helper()
	ack, err := m.Unsubscribe(m.t.Context(), &paho.Unsubscribe{Topics: []string{filter}})
	if err != nil || ack.Reasons[0] != 0 {
		m.t.Fatalf("unsubscribing from %q: %+v, %v", filter, ack, err)
	}
	return ack.Properties.ReasonString
}

// hold wants the words of payloads next, and does not acknowledge them.
func (m *pahoMember) hold(payloads string) (held []*paho.Publish) {
	m.t.Helper()
	for payload := range strings.FieldsSeq(payloads) {
		held = append(held, m.ExpectMessage(payload))
	}
	return held
}

func (m *pahoMember) ack(all ...*paho.Publish) {
	m.t.Helper()
	for _, p := range all {
		if p.QoS == 0 {
			continue
		}
		if err := m.session.Ack(p.Packet()); err != nil {
			m.t.Fatal(err)
		}
	}
}

func (m *pahoMember) takeNext() *paho.Publish {
	m.t.Helper()
	p := m.Next()
	m.ack(p)
	return p
}

// take wants the words of payloads next, and acknowledges each.
func (m *pahoMember) take(payloads string) {
	m.t.Helper()
	for payload := range strings.FieldsSeq(payloads) {
		m.ack(m.ExpectMessage(payload))
	}
}

// takeSome returns the payloads of the next messages.
func (m *pahoMember) takeSome(count int) (payloads []string) {
	m.t.Helper()
	for range count {
		payloads = append(payloads, string(m.takeNext().Payload))
	}
	return payloads
}

func wantWords(t *testing.T, what string, got []string, want string) {
	t.Helper()
	requireSame(t, what, slices.Sorted(slices.Values(got)), slices.Sorted(strings.FieldsSeq(want)))
}

// reject answers with an error, for which Paho has no call.
func (m *pahoMember) reject(p *paho.Publish) {
	m.t.Helper()
	kind := map[byte]byte{1: packets.PUBACK, 2: packets.PUBREC}[p.QoS]
	m.write(rig.Packet{Type: kind, ID: p.PacketID, Reason: codeUnspecified})
}

func (m *pahoMember) write(p rig.Packet) {
	m.t.Helper()
	if _, err := m.conn.Write(p.Encode(rig.V5)); err != nil {
		m.t.Fatal(err)
	}
}

// leave returns once the broker has closed the connection, unlike Paho's Disconnect.
func (m *pahoMember) leave() {
	m.t.Helper()
	m.write(rig.Packet{Type: packets.DISCONNECT})
	rig.Receive(m.t, "the end of the connection", m.Done())
}

// quiet requires a message that the client sends itself to be the next.
func (m *pahoMember) quiet() {
	m.t.Helper()
	topic := "$quiet/" + m.ClientID()
	m.subscribe(topic, 0)
	m.Pub(topic, 0, "nothing else")
	m.ExpectMessage("nothing else")
	m.unsubscribe(topic)
}

// takeNotice wants a failure notice next, and acknowledges it.
func (m *pahoMember) takeNotice(topic, payload, reason, subscription string) *paho.Publish {
	m.t.Helper()
	p := m.takeNext()
	const form = "%s %.40q reason=%s subscription=%s"
	got := fmt.Sprintf(form, p.Topic, p.Payload, p.Properties.User.Get("rota_reason"), p.Properties.User.Get("rota_subscription"))
	requireSame(m.t, "the notice", got, fmt.Sprintf(form, "$SYS/failed/"+topic, payload, reason, subscription))
	return p
}

// A groupForm is a way to share a subscription named g.
type groupForm struct {
	prefix  string
	kept    bool // the members' sessions
	durable bool
}

var (
	volatileGroup = groupForm{prefix: "$share/g/"}
	durableGroup  = groupForm{prefix: "$share/g/", kept: true, durable: true}
	namedGroup    = groupForm{prefix: "$durable/g/", durable: true}
)

func (f groupForm) String() string {
	return fmt.Sprintf("%s,kept=%t", strings.Trim(f.prefix, "$/g"), f.kept)
}

func (f groupForm) connect(s *pubSub, id string, options ...connectOption) *pahoMember {
	s.t.Helper()
	if f.kept {
		options = append(options, keptSession)
	}
	return s.connect(id, options...)
}

func (f groupForm) join(s *pubSub, id, filter string, options ...string) *pahoMember {
	s.t.Helper()
	return f.connect(s, id).subscribe(f.prefix+filter, 1, options...)
}

func onGroupForms(t *testing.T, test func(*testing.T, *pubSub, groupForm), flags ...string) {
	t.Parallel()
	for _, form := range []groupForm{volatileGroup, durableGroup, namedGroup} {
		t.Run(form.String(), func(t *testing.T) { test(t, startPubSub(t, flags...), form) })
	}
}

// everyPrefix gives each form of subscription its own name.
var everyPrefix = []string{"", "$share/a/", "$SharedSubscription/b/", "$durable/c/", "$durable-exclusive/d/"}
