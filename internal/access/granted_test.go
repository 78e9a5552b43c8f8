package access

import "testing"

func TestRememberedTopicEndsWithItsRight(t *testing.T) {
	w := newWorld(t).load(topicPolicy("p", "a", "Publish", everyone))
	r := w.rights(who{id: "c"})
	for _, granted := range []string{"a", "b"} {
		w.load(topicPolicy("p", granted, "Publish", everyone))
		for _, topic := range []string{"a", "a", "b", "b", "a"} {
			if got := mayPublish(r, topic); got != (topic == granted) {
				t.Errorf("with a grant of %q, publishing to %q is allowed: %v", granted, topic, got)
			}
		}
	}
}
