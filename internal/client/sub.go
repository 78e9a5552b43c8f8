package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
)

// SubOptions are the flags of rota sub.
type SubOptions struct {
	Topics            []string `short:"t" name:"topic" sep:"none" placeholder:"FILTER" help:"Filter to subscribe to. Repeatable."`
	Globs             []string `name:"glob" sep:"none" placeholder:"PATTERN" help:"Pattern to subscribe to, with *, ? and [a-z]. Repeatable."`
	FilterOut         []string `short:"T" sep:"none" placeholder:"FILTER" help:"Skip messages that match. Repeatable."`
	Unsubscribe       []string `short:"U" sep:"none" placeholder:"FILTER" help:"Filter to unsubscribe from. Repeatable."`
	Verbose           bool     `short:"v" help:"Print the topic before each payload."`
	Format            string   `short:"F" placeholder:"FORMAT" help:"Print messages in this format, such as '%I %t %p' or %j."`
	NoNewline         bool     `short:"N" help:"Print no newline after a message."`
	Count             int      `short:"C" placeholder:"N" help:"Exit after printing this many messages."`
	Timeout           float64  `short:"W" placeholder:"SECONDS" help:"Exit after this long; a failure if -C is not yet reached."`
	ExitAfterSub      bool     `short:"E" name:"exit-after-subscribe" help:"Exit once the broker has confirmed the subscriptions."`
	SkipRetained      bool     `short:"R" xor:"retained" help:"Skip retained messages."`
	RetainedOnly      bool     `xor:"retained" help:"Print retained messages, and exit at the first that is not."`
	RemoveRetained    bool     `help:"Clear each retained message that arrives, unless -T matches it."`
	RetainAsPublished bool     `help:"Keep the publisher's retain flag on live messages."`

	SubscriptionOptions `group:"Subscription options"`
	ConnectOptions      `group:"Connection"`
}

// receiveMaximum bounds what the broker hands over ahead of the output.
const receiveMaximum = 64

var errTimeUp = errors.New("timed out")

// Sub prints messages until the options say to stop, ctx ends or the connection is lost.
func Sub(ctx context.Context, o SubOptions, streams Streams) error {
	t, err := o.resolve("sub", "subscribe", "unsubscribe")
	if err != nil {
		return err
	}
	if t.urlTopic != "" {
		o.Topics = slices.Concat([]string{t.urlTopic}, o.Topics)
	}
	if err := cmp.Or(o.check(t.level), o.resolveFilters(), o.addTo(t)); err != nil {
		return err
	}
	p, err := newPrinter(o, streams)
	if err != nil {
		return err
	}
	if properties := t.properties["connect"]; properties.ReceiveMaximum == nil {
		// A member of a group should not hold more messages than it will print.
		most := min(cmp.Or(o.Count, receiveMaximum), receiveMaximum)
		if o.ExitAfterSub {
			most = 1
		}
		properties.ReceiveMaximum = new(uint16(most))
	}

	limited := ctx
	if o.Timeout > 0 {
		var cancel context.CancelFunc
		limited, cancel = context.WithTimeoutCause(ctx, seconds(o.Timeout), errTimeUp)
		defer cancel()
	}
	s, err := connect(limited, t, streams.Err, p.handle)
	if err != nil {
		return err
	}
	defer s.disconnect()
	defer func() { _ = p.stop() }() // for the early returns, which have their own errors
	if err := s.changeSubscriptions(limited, &o); err != nil {
		return err
	}
	if o.ExitAfterSub {
		return nil
	}

	if err := s.listen(ctx, limited.Done(), p); err != nil {
		return err
	}
	if printed := int(p.printed.Load()); printed < o.Count && errors.Is(context.Cause(limited), errTimeUp) {
		return fmt.Errorf("%w after %s with %d of %d messages", errTimeUp, seconds(o.Timeout), printed, o.Count)
	}
	return nil
}

func (o SubOptions) check(level uint) error {
	switch {
	case len(o.Topics)+len(o.Globs)+len(o.Unsubscribe) == 0:
		return errors.New("give a filter with -t, or a pattern with --glob")
	case o.Count < 0:
		return fmt.Errorf("-C: want a positive number, not %d", o.Count)
	case o.RetainAsPublished && level != mqtt5:
		return errors.New("--retain-as-published needs MQTT 5")
	}
	return checkSeconds("-W", o.Timeout)
}

func (s *session) changeSubscriptions(ctx context.Context, o *SubOptions) error {
	if requests := o.requests(); len(requests) > 0 {
		if err := s.subscribe(ctx, requests, o.RetainAsPublished); err != nil {
			return err
		}
	}
	if len(o.Unsubscribe) == 0 {
		return nil
	}
	remark, err := s.unsubscribe(ctx, o.Unsubscribe)
	if err == nil && o.Delete && remark != "" {
		// Rota remarks only on a subscription that stays.
		return fmt.Errorf("not deleted: %s", Escape(remark))
	}
	return err
}

// listen waits until the printer is done or until is closed, and meanwhile clears retained messages.
func (s *session) listen(ctx context.Context, until <-chan struct{}, p *printer) error {
	for {
		select {
		case <-p.removals.added:
			if err := s.clearRetained(ctx, p.removals.take()); err != nil {
				return err
			}
			continue
		case <-s.link.alive.Done():
			if p.done.Err() == nil {
				return context.Cause(s.link.alive)
			}
		case <-p.done.Done():
		case <-until:
		}
		if err := p.stop(); err != nil {
			return err
		}
		return s.clearRetained(ctx, p.removals.take())
	}
}

func (s *session) clearRetained(ctx context.Context, topics []string) error {
	for _, topic := range topics {
		confirmed, err := s.publish(ctx, &message{topic: topic, qos: 1, retain: true})
		if err == nil {
			err = confirmed(ctx)
		}
		if err != nil {
			return fmt.Errorf("clearing retained messages: %w", err)
		}
	}
	return nil
}
