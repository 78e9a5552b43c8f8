package client

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/eclipse/paho.golang/packets"

	"github.com/rotamq/rota/engine"
)

// MessageOptions are the flags for Rota's message options.
type MessageOptions struct {
	Delivery    *string `placeholder:"any|all" help:"Deliver to one matching subscription in all, or to every member of every one."`
	Notify      *bool   `negatable:"" help:"Republish a message that cannot be delivered under $SYS/failed/."`
	DispatchKey *string `placeholder:"KEY" help:"What --dispatch by-key keeps in order on one member."`
}

// SubscriptionOptions are the flags for Rota's types of subscription and their options.
type SubscriptionOptions struct {
	Group         *string `placeholder:"NAME" help:"Share each filter's messages with the other members of this group."`
	Durable       *string `placeholder:"NAME" help:"Attach to the named durable subscription, which outlives this command."`
	Exclusive     bool    `help:"With --durable: admit one consumer at a time."`
	Delete        bool    `help:"With --durable: delete the subscription and its backlog, and exit."`
	Expiry        *uint32 `placeholder:"SECONDS" help:"End the subscription after this long without a consumer."`
	Selector      *string `placeholder:"SELECTOR" help:"Take only messages whose user properties satisfy this JMS selector."`
	MaxDeliveries *uint32 `placeholder:"N" help:"Turn a message into a failure notice after this many deliveries."`
	Dispatch      *string `placeholder:"MODE" help:"How members share messages: round-robin, by-topic, by-client or by-key."`
}

// An extension is a flag that travels as a user property.
type extension struct {
	flag, property string
	value          *string // nil if the flag is not given
}

func (o MessageOptions) addTo(t *target) error {
	if o.Delivery != nil && *o.Delivery != "any" && *o.Delivery != "all" {
		return fmt.Errorf("--delivery: want any or all, not %q", *o.Delivery)
	}
	return t.extend("publish",
		extension{"--delivery", "rota_delivery", o.Delivery},
		extension{"--notify", "rota_notify", asText(o.Notify)},
		extension{"--dispatch-key", "rota_key", o.DispatchKey})
}

func (o SubscriptionOptions) addTo(t *target) error {
	if o.Dispatch != nil {
		if _, err := engine.ParseDispatch(*o.Dispatch); err != nil {
			return fmt.Errorf("--dispatch: %w, not %q", err, *o.Dispatch)
		}
	}
	return t.extend("subscribe",
		extension{"--expiry", "rota_expiry", asText(o.Expiry)},
		extension{"--selector", "rota_selector", o.Selector},
		extension{"--max-deliveries", "rota_max_deliveries", asText(o.MaxDeliveries)},
		extension{"--dispatch", "rota_dispatch", o.Dispatch})
}

func asText[T any](value *T) *string {
	if value == nil {
		return nil
	}
	return new(fmt.Sprint(*value))
}

func (t *target) extend(packet string, extensions ...extension) error {
	user := &t.properties[packet].User
	for _, e := range extensions {
		switch {
		case e.value == nil:
			continue
		case t.level != mqtt5:
			return fmt.Errorf("%s needs MQTT 5", e.flag)
		case slices.ContainsFunc(*user, func(u packets.User) bool { return u.Key == e.property }):
			return fmt.Errorf("%s and -D both set %s", e.flag, e.property)
		}
		if err := checkString(e.flag, *e.value); err != nil {
			return err
		}
		*user = append(*user, packets.User{Key: e.property, Value: *e.value})
	}
	return nil
}

// prefix returns what goes before each filter.
func (o SubscriptionOptions) prefix() (string, error) {
	flag, kind, name := "--group", groupPrefix, cmp.Or(o.Group, o.Durable)
	switch {
	case o.Group != nil && o.Durable != nil:
		return "", errors.New("--group does not go with --durable, whose consumers already share its messages")
	case o.Exclusive && o.Durable == nil:
		return "", errors.New("--exclusive needs --durable")
	case name == nil:
		return "", nil
	case o.Exclusive:
		flag, kind = "--durable", exclusivePrefix
	case o.Durable != nil:
		flag, kind = "--durable", durablePrefix
	}
	if *name == "" || strings.ContainsAny(*name, "/+#") {
		return "", fmt.Errorf("%s: want a name without /, + or #, not %q", flag, *name)
	}
	return kind + *name + "/", checkString(flag, *name)
}
