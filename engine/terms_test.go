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
