package client

import (
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/eclipse/paho.golang/packets"
)

func TestFlagsBecomeFilters(t *testing.T) {
	name := new("n")
	for _, c := range []struct {
		options SubOptions
		want    []request
	}{
		{SubOptions{Globs: []string{`a+\+\\#[#]`}}, []request{{`$glob/a\x2b\x2b\\\x23[\x23]`, 0}}},
		{SubOptions{Topics: []string{"a"}, Unsubscribe: []string{"b"}, SubscriptionOptions: SubscriptionOptions{Group: name}}, []request{{"$share/n/a", 0}}},
		{SubOptions{Globs: []string{"*"}, SubscriptionOptions: SubscriptionOptions{Durable: name}}, []request{{"$durable/n/$glob/*", 1}}},
		{SubOptions{Topics: []string{"#"}, SubscriptionOptions: SubscriptionOptions{Durable: name, Exclusive: true}}, []request{{"$durable-exclusive/n/#", 1}}},
		{SubOptions{Unsubscribe: []string{"$durable/n/a", "b"}, ConnectOptions: ConnectOptions{QoS: 2}}, []request{{"$durable/n/a", 2}}},
	} {
		if err := c.options.resolveFilters(); err != nil || !slices.Equal(c.options.requests(), c.want) {
			t.Errorf("got %v, %v, want %v", c.options.requests(), err, c.want)
		}
	}
}

func TestOnlyDeleteUnsubscribesANamedDurable(t *testing.T) {
	for _, c := range []struct {
		delete       bool
		properties   string // of UNSUBACK
		unsubscribes int
		failure      string
	}{{false, "\x00", 0, ""}, {true, "\x00", 1, ""}, {true, because("in use\x1b"), 1, `not deleted: in use\x1b`}} {
		s := accepting("5")
		s[packets.SUBSCRIBE] += delivery("5", 2, 1, "t", "kept")
		s[packets.UNSUBSCRIBE] = packet(0xB0, "\x00\x02"+c.properties+"\x00")
		o := SubOptions{Topics: []string{"t"}, Count: 1, SubscriptionOptions: SubscriptionOptions{Durable: new("n"), Delete: c.delete}}
		var heard func(...byte) []string
		o.ConnectOptions, heard = s.run(t, "5")
		failure := ""
		if err := Sub(t.Context(), o, Streams{Out: io.Discard}); err != nil {
			failure = err.Error()
		}
		if got := heard(packets.UNSUBSCRIBE); len(got) != c.unsubscribes || failure != c.failure || c.delete != (acknowledged(heard) == nil) {
			t.Errorf("%+v: unsubscribed %q, acknowledged %v, failure %q", c, got, acknowledged(heard), failure)
		}
	}
}

func TestFlagsBecomeUserProperties(t *testing.T) {
	wantProperties := func(err error, sent []string, pairs ...string) {
		t.Helper()
		var want strings.Builder
		for _, pair := range pairs {
			key, value, _ := strings.Cut(pair, "=")
			want.WriteString(string([]byte{packets.PropUser, 0}) + packet(0, key)[1:] + packet(0, value))
		}
		if err != nil || len(sent) != 1 || !strings.Contains(sent[0], want.String()) {
			t.Errorf("sent %q (error: %v), want %q", sent, err, pairs)
		}
	}

	o, heard := accepting("5").run(t, "5")
	o.QoS = 0
	err := Pub(t.Context(), PubOptions{
		ConnectOptions: o, Topic: "t", NullMessage: true, Repeat: 1, MaxInflight: 1,
		MessageOptions: MessageOptions{Delivery: new("any"), Notify: new(false), DispatchKey: new("k")},
	}, Streams{})
	wantProperties(err, heard(packets.PUBLISH), "rota_delivery=any", "rota_notify=false", "rota_key=k")

	o, heard = accepting("5").run(t, "5")
	err = Sub(t.Context(), SubOptions{
		ConnectOptions: o, Topics: []string{"t"}, ExitAfterSub: true,
		SubscriptionOptions: SubscriptionOptions{
			Expiry: new(uint32(60)), Selector: new("a = 'b'"), MaxDeliveries: new(uint32(3)), Dispatch: new("by-key"),
		},
	}, Streams{})
	wantProperties(err, heard(packets.SUBSCRIBE), "rota_expiry=60", "rota_selector=a = 'b'", "rota_max_deliveries=3", "rota_dispatch=by-key")
}
