package access

import (
	"fmt"
	"strings"
	"testing"

	"github.com/rotamq/rota/engine"
)

// A crowd is 1,000 policies, of which the last grants the topics that are published to.
type crowd struct{ name, criteria, topic, published string }

// In these, N stands for the policy's number, and in published for the topic's.
var crowds = []crowd{
	{"none", "", "", "site/999/dev/N"},
	{"other-clients", `UserID = "uN"`, "site/*", "site/999/dev/N"},
	{"other-topics", everyone, "site/N/*", "site/999/dev/N"},
	{"every-topic", everyone, "site/N/*", "site/N/dev/1"},
	{"variables", everyone, "site/${UserID}/N/*", "site/u999/N/dev"},
	{"suffixes", everyone, "*/dev/N.json", "site/1/dev/N.json"},
}

func (c crowd) build(tb testing.TB) (*world, [][]byte) {
	var policies []string
	var topics [][]byte
	for i := range 1000 {
		numbered := strings.NewReplacer("N", fmt.Sprint(i)).Replace
		if c.topic != "" {
			policies = append(policies, topicPolicy(fmt.Sprint(i), numbered(c.topic), "Publish,Subscribe", numbered(c.criteria)))
		}
		topics = append(topics, []byte(numbered(c.published)))
	}
	return newWorld(tb).load(policies...), topics
}

var lastInCrowd = who{id: "c", user: "u999"}

func TestTheMessagePathAllocatesNothing(t *testing.T) {
	for _, c := range crowds {
		w, topics := c.build(t)
		r, notice := w.rights(lastInCrowd), []byte(engine.NoticePrefix+string(topics[0]))
		allocations := testing.AllocsPerRun(1, func() {
			for _, topic := range topics {
				if _, ok := r.Publish(topic); !ok {
					t.Fatalf("%s: %s is refused", c.name, topic)
				}
			}
			if !r.MayRead(notice, r.Sender()) || !r.MayRead(notice, nil) {
				t.Fatalf("%s: %s is withheld", c.name, notice)
			}
		})
		if allocations > 0 {
			t.Errorf("%s: %v allocations", c.name, allocations)
		}
	}
}

func TestATopicThatRepeatsTriesEachPolicyOnlyAFewTimes(t *testing.T) {
	w := newWorld(t).load(topicPolicy("p", "*a*b", "Publish", everyone))
	r := w.rights(who{})
	s := search{policies: r.rules.policies, client: r.standing, topic: []byte(strings.Repeat("a", 60_000)), first: 1}
	if s.walk(&s.policies.published, s.topic); s.tries > 3 {
		t.Errorf("%d tries", s.tries)
	}
}

func BenchmarkPublish(b *testing.B) {
	for _, c := range crowds {
		w, topics := c.build(b)
		b.Run(c.name, func(b *testing.B) {
			r := w.rights(lastInCrowd)
			for i := 0; b.Loop(); i++ {
				r.Publish(topics[i%1000])
			}
		})
	}
}

func BenchmarkConnectAndSubscribe(b *testing.B) {
	for _, c := range crowds {
		w, topics := c.build(b)
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				reading(w.rights(lastInCrowd), string(topics[999]))
			}
		})
	}
}

func BenchmarkLogin(b *testing.B) {
	w := newWorld(b)
	w.write("users", userLine(b, "ann", "secret"))
	w.load("password_file = 'users'")
	for name, password := range map[string]string{"remembered": "secret", "hashed": "wrong"} {
		b.Run(name, func(b *testing.B) {
			_, _ = w.login("ann", "secret")
			for b.Loop() {
				_, _ = w.login("ann", password)
			}
		})
	}
}
