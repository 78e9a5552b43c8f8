package engine_test

import (
	"errors"
	"testing"
	"time"

	"github.com/rotamq/rota/engine"
)

func namedSpec(name string, terms engine.Terms) engine.Spec {
	return engine.Spec{Key: engine.Key{Owner: engine.OwnerNamed, Name: name}, Filter: "t", Shared: true, Terms: terms}
}

func TestIdleDeadlineThatPassedDuringARestart(t *testing.T) {
	w := newWorld(t, 2)
	c := w.newClient(0, true, 1)
	c.join(namedSpec("brief", engine.Terms{IdleExpiry: 5}), engine.MemberOptions{})
	c.join(namedSpec("long", engine.Terms{IdleExpiry: 50}), engine.MemberOptions{})
	c.disconnect()
	w.settle()
	w.now = w.now.Add(6 * time.Second)
	w.restart()
	// No tick has come yet.
	w.expect(c.members[0].Ended() && !c.members[1].Ended(), "ended: %v and %v", c.members[0].Ended(), c.members[1].Ended())
}

func TestUserLastsAsLongAsTheirSubscriptions(t *testing.T) {
	w := newWorld(t, 2)
	keys := []engine.Key{{Owner: "app", Name: "a"}, {Owner: "app", Name: "b"}}
	w.hosts[0].Wake()
	for _, key := range keys {
		w.expect(w.hosts[0].Pin(engine.Spec{Key: key, Filter: "t", Durable: true, User: "ann"}) == nil, "cannot pin %v", key)
	}
	w.settle()
	w.restart()
	for _, key := range keys {
		w.expect(w.UserOf("app") == "ann" && w.UserOf("other") == "", "the user is %q", w.UserOf("app"))
		w.expect(w.hosts[1].Unpin(key) == nil, "cannot unpin %v", key)
	}
	w.expect(w.UserOf("app") == "", "the user is still %q", w.UserOf("app"))
}

func TestGlobsLeaveQueuesAlone(t *testing.T) {
	w := newWorld(t, 1, func(o *engine.Options) { o.QueuePrefixes = []string{"$queue/"} })
	h := w.hosts[0]
	for _, filter := range []string{"$glob/$q*", `$glob/\x24q*`} {
		w.expect(h.Pin(engine.Spec{Key: engine.Key{Name: filter}, Filter: filter}) == nil, "cannot pin %s", filter)
	}
	for _, topic := range []string{"$queue/jobs", "$quiet/jobs"} {
		h.Announce("c", &engine.Message{Topic: []byte(topic), QoS: 1})
	}
	w.expect(w.stats().Queued == 2, "%d messages are queued, want the second for each glob", w.stats().Queued)
}

func TestJoinerMustAgreeWithTheTermsInForce(t *testing.T) {
	w := newWorld(t, 1)
	spec := namedSpec("pool", engine.Terms{Dispatch: engine.ByTopic})
	spec.Policy = engine.Policy{Name: "p", Terms: engine.Terms{Dispatch: engine.ByKey, MaxDeliveries: 3}}
	m := w.newClient(0, true, 1).join(spec, engine.MemberOptions{})
	for stated, agrees := range map[engine.Terms]bool{
		{}: true,
		{Dispatch: engine.ByTopic, MaxDeliveries: 3, IdleExpiry: engine.Unlimited}: true,
		{Dispatch: engine.ByKey}:          false,
		{MaxDeliveries: engine.Unlimited}: false,
		{IdleExpiry: 1}:                   false,
	} {
		err := m.Admits(namedSpec("pool", stated))
		w.expect(agrees && err == nil || !agrees && errors.Is(err, engine.ErrTermsMismatch), "%+v: %v", stated, err)
	}
}

func TestSubscriptionFollowsARenamedPolicy(t *testing.T) {
	w := newWorld(t, 1)
	spec := namedSpec("pool", engine.Terms{})
	spec.Policy = engine.Policy{Name: "old", Terms: engine.Terms{MaxMessages: 2}}
	m := w.newClient(0, true, 1).join(spec, engine.MemberOptions{})
	renamed := engine.Policy{Name: "new", Terms: engine.Terms{MaxMessages: 3}}
	m.Adopt(renamed)
	w.expect(m.Spec().Policy == spec.Policy, "it left its policy for %+v", m.Spec().Policy)
	w.hosts[0].ApplyPolicies(func(string) (engine.Terms, bool) { return engine.Terms{}, false })
	w.expect(m.Spec().Policy == engine.Policy{Terms: spec.Policy.Terms}, "without its policy it has %+v", m.Spec().Policy)
	m.Adopt(renamed)
	w.expect(m.Spec().Policy == renamed, "it has %+v", m.Spec().Policy)
}

func TestDeclaringALiveGroupKeepsItRunning(t *testing.T) {
	w := newWorld(t, 2)
	c := w.newClient(0, false, 1)
	m := c.share("t")
	c.publish(3, "t", 1)
	w.settle()
	spec := m.sub.spec
	spec.Durable = true
	w.hosts[1].Wake()
	w.expect(w.hosts[1].Declare(spec) == nil, "cannot declare it")
	w.settle()
	w.expect(len(w.store.holds) == 3, "%d of its messages are stored", len(w.store.holds))
	m.sub.queue = m.Queue()
	c.publish(3, "t", 1)
	w.drain(c)
	w.expect(len(c.got) == 6, "got %v", c.numbers())
}

func TestFullCollectorOfNoticesTurnsNoPublisherAway(t *testing.T) {
	w := newWorld(t, 1)
	h, spec := w.hosts[0], deadLetters
	spec.Terms = engine.Terms{MaxMessages: 1, Overflow: engine.RejectNew}
	w.expect(h.Declare(spec) == nil, "cannot declare it")
	for range 3 {
		status, _ := h.Publish(&engine.Publisher{}, &engine.Message{Topic: []byte("t"), QoS: 1, Notify: engine.Yes})
		w.expect(status == engine.Unmatched, "status %d", status)
		h.Wake()
		w.settle()
	}
	w.expect(w.stats().Dropped[engine.DropQueueFull] == 2, "the drops are %v", w.stats().Dropped)
}
