package jms

import "testing"

func TestAddressesAndTopicsMapOntoEachOther(t *testing.T) {
	for _, test := range []struct {
		kind           Destination
		address, topic string
	}{
		{Topic, "a/b%2B", "a/b%2B"},
		{Queue, "orders/eu", "$queue/orders/eu"},
		{Queue, "a+b#50%25", "$queue/a%2Bb%2350%2525"},
		{Queue, "$queue/a", "$queue/$queue/a"},
		{TemporaryTopic, "$temp-topic/1", "$temp-topic/1"},
		{TemporaryQueue, "$temp-queue/1", "$temp-queue/1"},
		// No queue has these topics.
		{Topic, "$queue/", "$queue/"},
		{Topic, "$queue/50%", "$queue/50%"},
		{Topic, "$queue/a%2b", "$queue/a%2b"},
		{Topic, "$queue/$temp-queue/1", "$queue/$temp-queue/1"},
	} {
		if got := AppendTopic([]byte(">"), test.kind, []byte(test.address)); string(got) != ">"+test.topic {
			t.Errorf("%+v: topic %q", test, got)
		}
		if got, kind := AppendAddress([]byte(">"), []byte(test.topic)); string(got) != ">"+test.address || kind != test.kind {
			t.Errorf("%+v: address %q of kind %d", test, got, kind)
		}
	}
}

func TestTemporaryAddressIsItsOwnTopicWhateverTheKind(t *testing.T) {
	for kind := range TemporaryQueue + 1 {
		for _, address := range []string{TemporaryTopicPrefix + "%", TemporaryQueuePrefix + "%"} {
			if got := AppendTopic(nil, kind, []byte(address)); string(got) != address {
				t.Errorf("%q of kind %d has topic %q", address, kind, got)
			}
		}
	}
}
