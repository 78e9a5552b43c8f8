package access

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rotamq/rota/engine"
	"github.com/rotamq/rota/internal/amqp/jms"
)

func TestOnlyWhatIsGrantedOnceAnyPolicyExists(t *testing.T) {
	w := newWorld(t).load("[[AdminSubscription]]\nName = '/g/a'")
	r := w.rights(who{id: "c"})
	allowed := func() []bool {
		return []bool{mayPublish(r, "a"), reading(r, "$SYS/#") == "yes", r.CreateTemporary() == nil, r.Delete(engine.Key{Owner: engine.OwnerNamed}) == nil}
	}
	if got := allowed(); slices.Contains(got, false) {
		t.Errorf("without policies: %v", got)
	}
	w.load(subscriptionPolicy("p", "*", "Control", `ClientID = "other"`))
	if got := allowed(); slices.Contains(got, true) {
		t.Errorf("with a policy for another: %v", got)
	}
	if w.load(""); slices.Contains(allowed(), false) {
		t.Error("the policy outlives its removal")
	}
}

func TestCriteria(t *testing.T) {
	for criteria, c := range map[string]struct{ yes, no []who }{
		`ClientID = "*"`:                  {yes: []who{{}, {id: "a/b"}}},
		`ClientID = "d*7"`:                {[]who{{id: "d7"}, {id: "d/77"}}, []who{{id: "d78"}, {id: "D7"}}},
		`ClientID = "a${*}"`:              {[]who{{id: "a*"}}, []who{{id: "ab"}}},
		`ClientID = "${UserID}-*"`:        {[]who{{id: "ann-1", user: "ann"}}, []who{{id: "bob-1", user: "ann"}, {id: "-1"}}},
		`UserID = "*"`:                    {[]who{{user: "ann"}}, []who{{id: "ann"}}},
		`GroupID = "staff"`:               {[]who{{user: "ann"}}, []who{{user: "bob"}, {user: "staff"}, {id: "ann"}}},
		`GroupID = "*"`:                   {[]who{{user: "ann"}}, []who{{user: "bob"}}},
		`CommonNames = "*.example"`:       {[]who{{user: "u", commonName: "a.example"}}, []who{{user: "a.example"}}},
		`Protocol = "jms"`:                {[]who{{amqp: true}}, []who{{}}},
		`Protocol = ["MQTT", "AMQP"]`:     {yes: []who{{amqp: true}, {}}},
		"UserID = 'ann'\nClientID = 'c1'": {[]who{{id: "c1", user: "ann"}}, []who{{id: "c1", user: "bob"}, {id: "c2", user: "ann"}}},
		`ClientAddress = "10.0.0.1-10.0.0.9, 192.168.0.0/23,[2001:db8::1]-[2001:db8::ff], ::1"`: {
			[]who{{address: "10.0.0.1"}, {address: "::ffff:10.0.0.9"}, {address: "192.168.1.255"}, {address: "2001:db8::80"}, {address: "::1"}},
			[]who{{address: "10.0.0.10"}, {address: "192.168.2.0"}, {address: "2001:db8::100"}, {address: "127.0.0.1"}, {}},
		},
	} {
		w := newWorld(t).load("[groups]\nstaff = ['ann']", topicPolicy("p", "a", "Publish", criteria))
		for i, client := range append(c.yes, c.no...) {
			if got := mayPublish(w.rights(client), "a"); got != (i < len(c.yes)) {
				t.Errorf("%s, %+v: got %v", criteria, client, got)
			}
		}
	}
}

func TestTopicsAndFilters(t *testing.T) {
	for _, c := range []struct {
		topic                  string
		publish, noPublish     string
		subscribe, noSubscribe string
	}{
		{"a/*", "a/ a/b a/b/c", "a ab b/a/c", "a a/b a/+ a/# a/+/# $glob/a/*x $glob/a/[bc]", "# +/b + $glob/a* $glob/?/b $glob/a/["},
		{"a/#", "a a/b/c", "ab", "a a/# a/+/c $glob/a/*", "# +/# $glob/a*"},
		{"a/+/c", "a/b/c a//c", "a/b/b/c a/c", "a/+/c a/b/c $glob/a/b/c", "a/# a/+/+ a/+/c/# $glob/a/*/c $glob/a/?/c"},
		{"a/*/c", "a/b/c a/b/b/c", "a/c", "a/+/c a/+/+/c $glob/a/*/c", "a/# a/b/+"},
		{"a?[b]", "a?[b]", "axb", `a?[b] $glob/a\?\[b]`, "$glob/a?[b]"},
		{"*", "a $queue/q $other", "$SYS/a", "# +/a $queue/q $other/# $glob/* $glob/$q*", "$SYS/# $SYS/broker/uptime $glob/$* $glob/$S?S/*"},
		{"*/q", "a/q", "$queue/q", "+/q", "$queue/q $glob/$*/q"},
		{"*/*", "a/b", "a $q/b", "a +/+", "$q $q/b $SYS $glob/$q*"},
		{"+/#", "a a/b", "$queue/q", "# +/+", "$SYS/broker/#"},
		{"$SYS/broker/*", "", "a", "$SYS/broker/#", "$SYS/# #"},
		{"u/${UserID}/*", "u/ann/x", "u/bob/x u/anne/x", "u/ann/# u/ann", "u/+/x u/# $glob/u/ann*"},
		{"d-${ClientID}-x/${CommonName}", "d-c1-x/cn", "d-c2-x/cn d--x/", "d-c1-x/cn", "+/cn"},
		{"${GroupID}/${GroupID}/*", "g1/g1/x g2/g2/x", "g1/g2/x g3/g3/x", "g2/g2/#", "g1/g2/# +/g1/x"},
		{"${$}{UserID}${*}", "${UserID}*", "ann ${UserID}x", "${UserID}*", "$glob/${UserID}*"},
	} {
		w := newWorld(t).load("[groups]\ng1 = ['ann']\ng2 = ['ann']\ng3 = ['bob']", topicPolicy("p", c.topic, "Publish,Subscribe", everyone))
		r := w.rights(who{id: "c1", user: "ann", commonName: "cn"})
		for want, topics := range map[bool]string{true: c.publish, false: c.noPublish} {
			for topic := range strings.FieldsSeq(topics) {
				if mayPublish(r, topic) != want {
					t.Errorf("%s: publishing to %s should be %v", c.topic, topic, want)
				}
			}
		}
		for want, filters := range map[string]string{"yes": c.subscribe, "no": c.noSubscribe} {
			for filter := range strings.FieldsSeq(filters) {
				if got := reading(r, filter); got != want {
					t.Errorf("%s: subscribing to %s: got %s", c.topic, filter, got)
				}
			}
		}
	}
}

func TestAValueCannotWidenAPattern(t *testing.T) {
	w := newWorld(t).load(topicPolicy("p", "${ClientID}/*", "Publish,Subscribe", everyone), topicPolicy("q", "${UserID}/#", "Publish,Subscribe", everyone))
	for _, plain := range []who{{id: "a"}, {user: "a"}} {
		if r := w.rights(plain); !mayPublish(r, "a/x") || reading(r, "a/x") != "yes" || reading(r, "$glob/a/x") != "yes" {
			t.Fatalf("%+v is refused its own topic", plain)
		}
	}
	for _, value := range []string{"", "a/b", "+", "#", "*", "a?", "[a]", "$SYS", "$queue"} {
		r := w.rights(who{id: value, user: value})
		for _, topic := range []string{value + "/x", value + "/broker/+", "a/x"} {
			if mayPublish(r, topic) || reading(r, topic) != "no" || reading(r, "$glob/"+topic) != "no" {
				t.Errorf("%q reaches %s", value, topic)
			}
		}
	}
}

func TestTheFirstGrantSuppliesTheLimits(t *testing.T) {
	w := newWorld(t).load(
		topicPolicy("other", "a/*", "Publish,Subscribe", `ClientID = "x"`, "MaxMessageTimeToLive = 1"),
		topicPolicy("narrow", "a/b", "Publish,Subscribe", everyone, "MaxMessageTimeToLive = '60'", "MaxMessages = 5", "DefaultSelectionRule = 'n > 1'"),
		topicPolicy("wide", "*", "Publish,Subscribe", everyone, "MaxMessageTimeToLive = 'unlimited'"))
	r := w.rights(who{id: "c"})
	for _, topic := range []string{"z", "a/b", "a/c", "a/b"} {
		if got, _ := r.Publish([]byte(topic)); got != map[string]time.Duration{"a/b": time.Minute}[topic] {
			t.Errorf("%s lives %v", topic, got)
		}
	}
	narrow := engine.Policy{Name: "narrow", Terms: engine.Terms{MaxMessages: 5, Overflow: engine.RejectNew}, Selector: "n > 1"}
	for filter, want := range map[string]engine.Policy{"a/b": narrow, "a/+": {Name: "wide"}} {
		spec := engine.Spec{Filter: filter}
		if _, err := r.Subscribe(&spec); err != nil || spec.Policy != want {
			t.Errorf("%s: got %+v, %v", filter, spec.Policy, err)
		}
	}
	if terms, found := w.PolicyTerms("narrow"); !found || terms != narrow.Terms {
		t.Errorf("got %+v, %v", terms, found)
	}
}

func TestGlobalSharedDurablesTakeASubscriptionPolicy(t *testing.T) {
	w := newWorld(t).load(topicPolicy("topics", "a/*", "Subscribe", everyone),
		subscriptionPolicy("receive", "n*", "Receive", `ClientID = "*r*"`),
		subscriptionPolicy("control", "n*", "Control", `ClientID = "*c*"`))
	for _, key := range []engine.Key{{Owner: engine.OwnerSharedDurable, Name: "n"}, {Owner: engine.OwnerGroups, Name: "/n/a/b"}, {Owner: engine.OwnerNamed, Name: "/n/a/b"}} {
		for id, policy := range map[string]string{"": "topics", "r": "receive", "c": "control", "rc": "control"} {
			r, spec := w.rights(who{id: id}), engine.Spec{Key: key, Filter: "a/b", Shared: true, Durable: true}
			if _, err := r.Subscribe(&spec); err != nil || spec.Policy.Name != policy {
				t.Fatalf("%q, %v: got %+v, %v", id, key, spec.Policy, err)
			}
			_, keep := r.Keep(spec)
			receives, controls := strings.Contains(id, "r"), strings.Contains(id, "c")
			got := []bool{spec.Permit(true) == nil, spec.Permit(false) == nil, keep == nil, r.Delete(key) == nil}
			if want := []bool{receives && controls, receives, receives, controls}; !slices.Equal(got, want) {
				t.Errorf("%q, %v: create, join, keep, delete: got %v", id, key, got)
			}
			if _, err := r.Subscribe(&engine.Spec{Key: key, Filter: "b", Shared: true, Durable: true}); !errors.Is(err, ErrDenied) {
				t.Errorf("%q, %v: another topic: got %v", id, key, err)
			}
		}
	}
	r := w.rights(who{})
	clean := engine.Spec{Key: engine.Key{Owner: engine.OwnerGroups, Name: "/n/a/b"}, Filter: "a/b", Shared: true}
	if _, err := r.Subscribe(&clean); err != nil || !errors.Is(clean.Permit(false), ErrDenied) {
		t.Errorf("a clean client must be asked for Receive, should the group be durable: %v", err)
	}
	for _, owner := range []string{"client", engine.OwnerSharedNonDurable, engine.OwnerQueues} {
		spec := engine.Spec{Key: engine.Key{Owner: owner, Name: "n"}, Filter: "a/b", Shared: true, Durable: true}
		if _, err := r.Subscribe(&spec); err != nil || spec.Permit != nil || r.Delete(spec.Key) != nil {
			t.Errorf("%s takes more than the topic policy: %v", owner, err)
		}
	}
}

func TestFailureNotices(t *testing.T) {
	w := newWorld(t).load(
		topicPolicy("all", "*", "Subscribe", `UserID = "all"`),
		topicPolicy("system", "$SYS/*", "Subscribe", `UserID = "system"`),
		topicPolicy("some", "a/*", "Subscribe", `UserID = "some"`),
		topicPolicy("sender", "b", "Publish", `UserID = "sender"`))
	filters := []string{"$SYS/failed/#", "$SYS/failed/a/#", "$glob/$SYS/failed/a/*", "$SYS/failed/+/x", "$SYS/#", "$glob/$SYS/f*", "$SYS/failed/$glob/a/*"}
	sender := w.rights(who{id: "first", user: "sender"}).Sender()
	for user, want := range map[string]struct{ filters, reads string }{
		"all":    {"yes yes yes yes no no yes", "a/x b $queue/q"},
		"system": {"guarded guarded guarded guarded guarded guarded guarded", ""},
		"some":   {"guarded yes yes guarded no no guarded", "a/x"},
		"sender": {"guarded guarded guarded guarded no no guarded", "b"},
		"none":   {"no no no no no no no", ""},
	} {
		r := w.rights(who{id: "second", user: user})
		var got, reads []string
		for _, filter := range filters {
			got = append(got, reading(r, filter))
		}
		for _, topic := range []string{"a/x", "b", "$queue/q"} {
			if r.MayRead([]byte(engine.NoticePrefix+topic), map[string][]byte{"b": sender}[topic]) {
				reads = append(reads, topic)
			}
		}
		if strings.Join(got, " ") != want.filters || strings.Join(reads, " ") != want.reads {
			t.Errorf("%s: filters %v, reads %v", user, got, reads)
		}
	}
	for _, other := range []who{{id: string(sender)}, {id: string(sender[1:])}, {user: "sende", commonName: "r"}, {user: "sender", commonName: "x"}} {
		if w.rights(other).MayRead([]byte(engine.NoticePrefix+"b"), sender) {
			t.Errorf("%+v passes for the sender", other)
		}
	}
}

func TestRepliesReachOnlyTemporariesThatExist(t *testing.T) {
	w := newWorld(t).load(topicPolicy("p", "requests", "Subscribe", `ClientID = "server"`))
	w.SetTemporaries(func(topic []byte) bool { return strings.HasSuffix(string(topic), "live") })
	server, stranger := w.rights(who{id: "server"}), w.rights(who{id: "stranger"})
	for _, prefix := range []string{jms.TemporaryTopicPrefix, jms.TemporaryQueuePrefix} {
		if !mayPublish(server, prefix+"live") || server.CreateTemporary() != nil {
			t.Errorf("%s: no reply gets through", prefix)
		}
		if mayPublish(server, prefix+"gone") || mayPublish(server, "live") || mayPublish(stranger, prefix+"live") || reading(server, prefix+"#") != "no" {
			t.Errorf("%s is open too wide", prefix)
		}
	}
}
